// The fixtures. VS Code boots once; each test gets a new thread in it.

import { test as base, chromium, expect, type Browser } from "@playwright/test";
import { CodeServer } from "./codeServer";
import { Harness, patienceMs } from "./harness";
import { Workbench } from "./workbench";

export { expect };
export { patch, run } from "./harness";

interface Rig {
  harness: Harness;
  server: CodeServer;
  chrome: Browser;
  window: Workbench;
}

/** Opens a folder in a window that has no past, and answers the question of trust. */
export async function openWindow(
  chrome: Browser,
  server: CodeServer,
  folder: string,
  answer: RegExp,
  kind: "folder" | "workspace" = "folder",
): Promise<Workbench> {
  const page = await chrome.newPage({
    viewport: { width: 1280, height: 860 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  page.setDefaultTimeout(patienceMs);
  await page.goto(`${server.url}?${kind}=${folder}`);
  await page.getByRole("button", { name: answer }).click({ timeout: 120_000 });
  return new Workbench(page);
}

/* eslint-disable no-empty-pattern -- Playwright reads a fixture's needs from its pattern */
export const test = base.extend<{ code: Workbench }, Rig>({
  harness: [
    async ({}, use) => {
      const harness = await Harness.start();
      await use(harness);
      await harness.stop();
    },
    { scope: "worker" },
  ],
  server: [
    async ({ harness }, use) => {
      const noKeyring = { DBUS_SESSION_BUS_ADDRESS: "disabled:" }; // the user's own
      const server = await CodeServer.start({
        ...harness.layout.env,
        ...noKeyring,
        OPENAI_BASE_URL: harness.layout.modelUrl,
      });
      await use(server);
      await server.stop();
    },
    { scope: "worker" },
  ],
  chrome: [
    async ({}, use) => {
      const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
      const chrome = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
      await use(chrome);
      await chrome.close();
    },
    { scope: "worker" },
  ],
  window: [
    async ({ harness, server, chrome }, use) => {
      const code = await openWindow(chrome, server, harness.layout.workspace, /Yes, I trust/);
      await code.icon.click();
      await code.resizeSidebar(420);
      await expect(code.composer).toBeEnabled({ timeout: 120_000 });
      await use(code);
      await code.page.close();
    },
    { scope: "worker" },
  ],
  code: async ({ window: code }, use, info) => {
    await code.newThread();
    await use(code);
    if (info.status !== "passed") await code.page.screenshot({ path: info.outputPath("failure.png") });
    else if (await code.tab.isVisible()) await code.command("View: Close All Editors");
  },
});
