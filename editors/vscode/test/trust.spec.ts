import { rmSync } from "node:fs";
import { expect, test } from "./rig";

test("a command file and /trust are offered and sent", async ({ code, harness }) => {
  harness.write("local", ".claude/commands/cut-release.md", "---\ndescription: Cuts one\n---\nTag $0");
  const hooks = { UserPromptSubmit: [{ hooks: [{ command: "echo no >&2; exit 2" }] }] };
  harness.write("local", ".codex/hooks.json", JSON.stringify({ hooks }));
  await harness.play({ say: "Tagged." });
  await code.composer.pressSequentially("/cut");
  await expect(code.panel.getByRole("option")).toHaveText([/\/cut-release.*Cuts one/]);
  await code.composer.press("Enter");
  await code.composer.pressSequentially("1.2");
  await code.composer.press("Enter");
  await code.turnEnded();
  expect((await harness.lastRequest()).text).toContain("Tag 1.2");
  await expect(code.panel.locator(".banners")).toContainText("Until you trust them");

  await code.send("/trust");
  await expect(code.approvals).toContainText("UserPromptSubmit: echo no");
  await code.button("Allow in this thread").click();
  await code.turnEnded(2);
  await code.send("keep this");
  await expect(code.log).toContainText("a hook blocked the message: no");
  await expect(code.composer).toHaveValue("keep this");
  await code.composer.clear();
  rmSync(harness.path("local", ".codex"), { recursive: true });
});
