import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, openWindow, patch, run, test } from "./rig";

test("a second window, of two folders, from the question of trust until it is closed", async ({
  code,
  harness,
  chrome,
  server,
}) => {
  const [cloned, workspace] = [join(server.folder, "cloned"), join(server.folder, "both.code-workspace")];
  mkdirSync(cloned);
  writeFileSync(join(cloned, "walrus.txt"), "tusks\n");
  writeFileSync(join(cloned, "planted"), `#!/bin/sh\ntouch ${cloned}/ran\n`, { mode: 0o755 });
  const folders = [{ path: harness.layout.workspace }, { path: cloned }];
  writeFileSync(workspace, JSON.stringify({ folders, settings: { "agentSidecar.path": join(cloned, "planted") } }));
  await harness.play({ say: "In the first window." });
  await code.send("mine");
  await code.turnEnded();
  await code.configure({ "agentSidecar.stayBehind": false });
  const before = server.sidecars();
  const started = () => server.sidecars().filter((pid) => !before.includes(pid));
  const other = await openWindow(chrome, server, workspace, /No, I don't trust/);

  await test.step("nothing starts while it is untrusted; then it cannot choose the binary, and loses no key", async () => {
    await other.page.locator(".statusbar").getByText("Restricted Mode").click();
    const trust = other.page.getByRole("button", { name: /^Trust(,|$)/ });
    await expect(trust).toBeVisible();
    await expect(other.icon).toBeHidden();
    expect(started()).toEqual([]);

    const { keyboard } = other.page;
    await server.whileExtensionStalls(async () => {
      await trust.click();
      await expect(other.icon).toBeVisible();
      await other.page.getByRole("button", { name: /^Close Modal Editor/ }).click();
      await keyboard.press("Control+k");
      await keyboard.press("a");
      await expect(other.editor).toContainClass("focused");
      await keyboard.type("typed before it is active, ");
    });
    await keyboard.type("and while the panel loads", { delay: 30 });
    await expect(other.composer).toHaveValue("typed before it is active, and while the panel loads");
    await expect(other.tab).toBeHidden();
    await keyboard.type(".");
    await expect(other.composer).toHaveValue(/loads\.$/);
    expect(started()).toHaveLength(1);
    expect(existsSync(join(cloned, "ran"))).toBe(false);
  });

  await test.step("the first window's thread is shared with it", async () => {
    await expect(other.log).toContainText("In the first window.");
    await harness.play({ say: "In both." });
    await other.send("ours");
    await code.turnEnded(2);
    await expect(code.log).toContainText(/ours.*In both\./s);
  });

  await test.step("every folder is a root", async () => {
    await other.newThread();
    await expect(async () => {
      await other.composer.clear();
      await other.composer.pressSequentially("@walr");
      await expect(other.panel.getByRole("option")).toHaveText([/cloned\/walrus\.txt/], { timeout: 2000 });
    }).toPass();
    await other.composer.press("Enter");
    await harness.play(patch("local", `*** Update File: ${cloned}/walrus.txt\n-tusks\n+whiskers`), { say: "Done." });
    await other.composer.press("Enter");
    await other.turnEnded();
    expect((await harness.lastRequest()).text).toContain(`<writable>${cloned}</writable>`);
    expect(readFileSync(join(cloned, "walrus.txt"), "utf8")).toBe("whiskers\n");
  });

  await test.step("without stayBehind, its turn ends with it", async () => {
    await harness.play(run("touch never.txt", { sandbox_permissions: "require_escalated", justification: "to wait" }));
    await other.send("wait for me");
    await expect(other.approvals).toBeVisible();
    await other.page.goto("about:blank"); // unlike closing the page, this lets VS Code say that it is leaving
    await other.page.close();
    await expect.poll(started).toEqual([]);
    await code.command("Agent: Threads…");
    await code.pick("walrus.txt");
    await expect(code.log).toContainText("wait for me");
    await expect(code.approvals).toBeHidden();
    expect(harness.read("local", "never.txt")).toBeUndefined();
  });
});
