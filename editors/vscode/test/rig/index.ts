// The fixtures. VS Code boots once; each test gets a new thread in it. A reload or another
// window costs as much as five tests, so a new check of either joins a test that has one.

import { writeFileSync } from "node:fs";
import { test as base, chromium, expect, type BrowserContext } from "@playwright/test";
import { CodeServer } from "./codeServer";
import { Harness, patienceMs } from "./harness";
import { Workbench } from "./workbench";

export { expect };
export { patch, run } from "./harness";

interface Rig {
  harness: Harness;
  server: CodeServer;
  chrome: BrowserContext;
  window: Workbench;
}

/** Opens a folder or a workspace for the first time, and answers the question of trust. */
export async function openWindow(
  chrome: BrowserContext,
  server: CodeServer,
  path: string,
  answer: RegExp,
): Promise<Workbench> {
  const page = await chrome.newPage();
  page.setDefaultTimeout(patienceMs);
  await page.goto(`${server.url}?${path.endsWith(".code-workspace") ? "workspace" : "folder"}=${path}`);
  await page.locator(".monaco-dialog-box").getByRole("button", { name: answer }).click({ timeout: 120_000 });
  return new Workbench(page, server);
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
      // With a profile on disk, VS Code's scripts are fetched and compiled once, not for each window.
      const chrome = await chromium.launchPersistentContext("", {
        executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium-headless-shell",
        args,
        viewport: { width: 1280, height: 860 },
        permissions: ["clipboard-read", "clipboard-write"],
        extraHTTPHeaders: { "Accept-Encoding": "identity" }, // or code-server compresses 20 MB for loopback
      });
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
  code: async ({ window: code, harness }, use, info) => {
    await code.newThread();
    await use(code);
    if (info.status !== "passed") {
      await code.page.screenshot({ path: info.outputPath("failure.png") });
      return; // the next test gets a VS Code of its own
    }
    writeFileSync(harness.configFile, harness.config);
    await code.configure({});
    await code.closeEditors();
  },
});
