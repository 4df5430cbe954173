import { writeFileSync } from "node:fs";
import { expect, patch, run, test } from "./rig";

test("a change during a turn is pending until the user stops and continues, and new threads keep the model", async ({
  code,
  harness,
}) => {
  await harness.play(
    { say: "Under the old settings", pause: "never" },
    { say: "Under the new ones, at some length and more", pause: "never" },
  );
  await code.send("begin");
  await expect(code.log).toContainText("Under");

  await code.button(/^Effort:/).click();
  await code.pick("high");
  await expect(code.button("Effort: high, from the next turn")).toBeVisible();
  await code.button(/^Model:/).click();
  await code.pick("scripted-mini");
  await expect(code.button("Model: scripted-mini, from the next turn")).toBeVisible();
  await expect(code.status).toContainText("settings pending");

  await code.button("Working").click();
  await expect(code.log.locator(".report dd").first()).toHaveText(/^scripted · \w+$/);
  await code.button("Stop and continue").click();
  await expect(code.log).toContainText(/Under.*Under/s);
  await code.page.keyboard.press("Escape");
  await expect(await code.turnEnded(2)).toContainText("Stopped");
  expect(await harness.lastRequest()).toMatchObject({ model: "scripted-mini", effort: "high" });
  await expect(code.button("Model: scripted-mini")).toBeVisible();

  await code.command("Agent: Show Turn's Frozen Settings");
  await expect(code.editor).toContainText(/"model":\s"scripted-mini"/);

  await code.newThread();
  await expect(code.button("Model: scripted-mini")).toBeVisible();
  await expect(code.button("Effort: high")).toBeVisible();
  await code.send("/model nonesuch");
  await expect(code.notice).toContainText("No provider lists a model named nonesuch");
  await code.send("/model scripted");
  await expect(code.button("Model: scripted")).toBeVisible();
  await code.send("/effort auto");
  await expect(code.button("Effort: auto")).toBeVisible();
  await expect(code.log).toBeHidden();
});

test("an output schema binds the answers until it is removed", async ({ code, harness }) => {
  harness.write("local", "verdict.json", '\ufeff{ "type": "object", "required": ["verdict"] }\r\n');
  await harness.play({ say: "Prose." }, { say: '{"verdict": 1}' }, { say: "Prose again." });
  await code.command("Agent: Pick Output Schema…");
  await code.pick("verdict.json");
  await expect(code.button("Output schema: JSON")).toBeVisible();
  await code.send("judge");
  await code.turnEnded();
  await expect(code.log.locator(".agentMessage").last()).toHaveText('{"verdict": 1}');

  await code.button("Output schema: JSON").click();
  await code.pick("No schema");
  await expect(code.button("Output schema: JSON")).toBeHidden();
  await code.send("explain");
  await expect(await code.turnEnded(2)).toContainText("Worked");
});

test("full access is hard to miss", async ({ code }) => {
  await code.setPermission("Never ask");
  await code.setPermission("No sandbox");
  await expect(code.button(/^Permissions: Full access/)).toBeVisible();
  await expect(code.status).toContainText("full access");
});

test("the environment picker shows live status and chooses the primary", async ({ code, harness }) => {
  await code.button("Environments: local + devbox").click();
  await expect(code.row("devbox")).toContainText("ready");
  await harness.call("stop", { environmentId: "devbox" });
  await expect(code.row("devbox")).toContainText(/reconnecting|failed/);
  await harness.call("start", { environmentId: "devbox" });
  await expect(code.row("devbox")).toContainText("ready");

  await code.row("local").getByRole("checkbox").click();
  await code.picker.getByRole("button", { name: "OK" }).click();
  await code.button("Environments: devbox").click();
  await code.pressRowButton("local", "Make primary");
  await code.button("Environments: local + devbox").click();
  await code.pressRowButton("devbox", "Make primary");
  await expect(code.button("Environments: devbox + local")).toBeVisible();

  await harness.play(run("echo $HARNESS_MACHINE"), { say: "There." });
  await code.send("where are you?");
  await code.turnEnded();
  await expect(code.log.locator(".output")).toHaveText("devbox");
});

test("a call says which machine it is waiting for", async ({ code, harness }) => {
  await code.button("Environments: local + devbox").click();
  await expect(code.row("devbox")).toContainText("ready");
  await harness.call("stop", { environmentId: "devbox" });
  await expect(code.row("devbox")).toContainText("reconnecting");
  await code.picker.getByRole("button", { name: "OK" }).click();
  await harness.play(run("echo $HARNESS_MACHINE", { environment_id: "devbox" }), { say: "There." });
  await code.send("where are you?");
  await expect(code.log).toContainText("Wait for devbox to connect");

  await harness.call("start", { environmentId: "devbox" });
  await code.turnEnded();
  expect((await harness.lastRequest()).results.at(-1)).toContain("devbox");
});

test("plan mode ends in a plan, not a question, that one click carries out", async ({ code, harness }) => {
  await code.composer.pressSequentially("/mode");
  await code.composer.press("Enter");
  await code.pick(/Plan/);
  await expect(code.button("Mode: Plan")).toBeVisible();
  await harness.play({ say: "Which name?\n1. planned.txt\n2. other.txt" });
  await code.send("plan a file");
  await code.turnEnded();
  await expect(code.button("Carry out the plan")).toBeHidden();
  await harness.play({ say: "## Plan\n1. Add planned.txt" }, patch("local", "*** Add File: planned.txt\n+done"), {
    say: "Carried out.",
  });
  await code.send("the first");
  await code.turnEnded(2);

  await code.button("Carry out the plan").click();
  await code.turnEnded(3);
  expect(harness.read("local", "planned.txt")).toBe("done\n");
  await expect(code.button("Mode: Code")).toBeVisible();
  await expect(code.button("Carry out the plan")).toBeHidden();
});

test("an MCP server that fails is listed with what it said", async ({ code, harness }) => {
  writeFileSync(
    harness.configFile,
    `${harness.config}\n[mcp_servers.tracker]\ncommand = "sh"\nargs = ["-c", "echo no token for the tracker >&2; exit 1"]\n`,
  );
  await harness.play({ say: "No tools of its." });
  await code.send("use the tracker");
  await code.turnEnded();
  await expect(code.panel.locator(".banners")).toContainText("no token for the tracker");

  await code.command("Agent: MCP Servers…");
  await expect(code.row("tracker")).toContainText(/failed.*no token for the tracker/);
  await code.page.keyboard.press("Escape");
  await expect(code.picker).toBeHidden();
});

test("an added folder becomes a root of the thread", async ({ code, harness }) => {
  const folder = harness.layout.environments.devbox;
  harness.write("devbox", "only-there/file", "");
  await harness.play({ say: "Done." });
  await code.command("Agent: Add Folder to Thread…");
  const path = code.picker.getByRole("textbox");
  // While the dialog lists a folder, it resets what is typed and ignores its button.
  await expect(code.picker.getByRole("option", { name: ".." })).toBeVisible();
  await expect(async () => {
    await path.fill(`${folder}/`);
    await expect(code.picker.getByRole("option", { name: "only-there" })).toBeVisible({ timeout: 2000 });
  }).toPass();
  await expect(async () => {
    await code.picker.getByRole("button", { name: "OK" }).click({ timeout: 1000 });
    await expect(code.picker).toBeHidden({ timeout: 5000 });
  }).toPass();
  await code.send("look");
  await code.turnEnded();
  expect((await harness.lastRequest()).text).toMatch(new RegExp(`id="local".*<writable>${folder}</writable>`));
});
