import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, patch, run, test } from "./rig";

const escalated = (cmd: string) =>
  run(cmd, {
    environment_id: "devbox",
    sandbox_permissions: "require_escalated",
    justification: "It needs the whole machine",
  });

test("each choice does what it says, and no stray key makes one", async ({ code, harness, server }) => {
  await harness.play(
    escalated("touch once.txt"),
    escalated("touch refused.txt"),
    escalated("mkdir -p twice"),
    escalated("mkdir -p twice"),
    escalated("cp once.txt always.txt"),
    escalated("touch cancelled.txt"),
  );
  await code.send("make files");
  await expect(code.approvals).toContainText("touch once.txt");
  for (const shown of ["devbox", harness.layout.environments.devbox, "It needs the whole machine"])
    await expect(code.approvals).toContainText(shown);
  await code.page.keyboard.type("y ");
  await expect(code.composer).toHaveValue("y ");
  await code.composer.clear();
  const chord = (key: string) => code.page.keyboard.press("Control+k").then(() => code.page.keyboard.press(key));
  for (const open of [() => code.status.click(), () => chord("a")]) {
    await code.page.locator(".editor-group-container").click();
    await server.whileExtensionStalls(async () => {
      await open();
      await code.page.keyboard.type("1 ");
    });
    await code.page.keyboard.type("2 3");
    await expect(code.composer).toHaveValue("1 2 3");
    await code.composer.clear();
  }
  await chord("a");
  await code.page.keyboard.press("Shift", { delay: 800 }); // a user who thinks before typing
  await code.page.keyboard.type("3000");
  await chord("q");
  await expect(code.approvals.locator("kbd").first()).toBeVisible();
  await code.approvals.getByRole("heading").click();
  await code.page.keyboard.type("1");
  await expect(code.composer).toHaveValue("30001");
  await code.composer.clear();
  await code.approvals.getByRole("textbox").click();
  await server.whileExtensionStalls(async () => {
    await chord("a");
    await code.page.keyboard.type("no note");
    await expect(code.composer).toHaveValue("no note");
  });
  await code.composer.clear();
  expect(harness.read("devbox", "once.txt")).toBeUndefined();
  await code.button("Allow").click();

  await expect(code.approvals).toContainText("touch refused.txt");
  await expect(code.composer).toBeFocused();
  await code.page.locator(".editor-group-container").click();
  await chord("q");
  await expect(code.approvals).toBeFocused();
  await code.page.keyboard.type("any 1");
  await expect(code.composer).toHaveValue("any 1");
  await code.composer.clear();
  await code.approvals.focus();
  await code.page.keyboard.press("Tab");
  await code.page.keyboard.type("leave that to ops\n");

  await expect(code.approvals).toContainText("mkdir -p twice");
  expect((await harness.lastRequest()).results.at(-1)).toContain("leave that to ops");
  await code.button("Allow in this thread").click();
  await expect(code.approvals).toContainText(/Always allow saves.*cp/);
  await code.button("Always allow").click();
  await expect(code.approvals).toContainText("touch cancelled.txt");
  await code.button("Decline and stop").click();

  await expect(await code.turnEnded()).toContainText("Stopped");
  const made = ["once", "refused", "always", "cancelled"].filter(
    (name) => harness.read("devbox", `${name}.txt`) !== undefined,
  );
  expect(made).toEqual(["once", "always"]);
  await expect(code.log.locator(".outcome").nth(1)).toHaveText("declined");

  await code.newThread();
  await harness.play(escalated("cp once.txt always.txt"), escalated("mkdir -p twice"), { say: "Done." });
  await code.send("again");
  await expect(code.approvals).toContainText("mkdir -p twice");
  await code.button("Decline").click();
  await code.turnEnded();
  await expect(code.log.locator(".outcome")).toHaveText(["exit 0", "declined"]);
});

test("a digit that follows a click on New Thread answers no card", async ({ code, harness, server }) => {
  await harness.play(escalated("touch unasked.txt"), { say: "Done." });
  await code.send("try it");
  await expect(code.button("Allow")).toHaveAttribute("aria-keyshortcuts", "1");
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("q");
  await expect(code.approvals.locator("kbd").first()).toBeVisible();
  await code.switchThread(() =>
    server.whileExtensionStalls(async () => {
      await code.newThreadButton.click();
      await code.page.keyboard.press("2");
    }),
  );
  await expect(code.composer).toHaveValue("2");
  await code.composer.clear();
  await code.button("Decline").click();
  await expect.poll(async () => (await harness.lastRequest()).results).toEqual([expect.stringContaining("declined")]);
});

test("several approvals are all in sight, and are answered in any order, by one key or one click each", async ({
  code,
  harness,
}) => {
  const names = ["a", "b", "c", "d", "e", "f"];
  const [first, ...calls] = names.map((name) => escalated(`touch ${name}.txt`));
  await harness.play({ ...first, calls }, { say: "Done." });
  await code.send("six at once");
  const queue = code.panel.locator(".queue li");
  await expect(queue).toHaveCount(6);
  for (const line of await queue.all()) await expect(line).toBeInViewport();
  const shown = async () => /touch (.)/.exec((await code.approvals.textContent()) ?? "")?.[1] ?? "";
  const press = async (key: string) => {
    const name = await shown();
    await expect(code.button("Allow")).toHaveAttribute("aria-keyshortcuts", "1");
    await code.page.keyboard.press(key);
    await expect(code.approvals.filter({ hasText: `touch ${name}` })).toHaveCount(0);
    return name;
  };

  await queue.last().click();
  const allowed = [await shown()];
  await code.approvals.getByRole("textbox").fill("and then lint");
  await code.button("Allow").dblclick({ delay: 200 });
  await expect(queue).toHaveCount(5);
  await expect(code.log.locator(".bubble.waiting")).toContainText("and then lint");
  await code.composer.click();
  allowed.push(await press("Control+Enter"));
  await code.approvals.getByRole("heading").click();
  allowed.push(await press("Control+Enter"));
  await expect(code.composer).toBeFocused(); // where a digit is no answer
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("q");
  await expect(code.approvals).toBeFocused();
  await press("4");
  await expect(code.approvals).toBeFocused();
  allowed.push(await press("1"));
  await press("4");
  await code.turnEnded();
  await expect(code.composer).toBeFocused();
  await expect(code.composer).toHaveValue("");
  expect(names.filter((name) => harness.read("devbox", `${name}.txt`) === "")).toEqual(allowed.toSorted());
  expect((await harness.lastRequest()).text).toContain("and then lint");
});

test("a proposed patch opens as a diff, and can be allowed in part", async ({ code, harness }) => {
  const middle = "-\n".repeat(12);
  harness.write("devbox", "proposal.txt", `one\n${middle}two\n`);
  await code.setPermission("Ask often");
  await harness.play(patch("devbox", "*** Update File: proposal.txt\n@@\n-one\n+ONE\n@@\n-two\n+TWO"), {
    say: "Half done.",
  });
  await code.send("shout");

  await code.button("Open the diff of proposal.txt", code.approvals).click();
  await expect(code.tab).toContainText("proposal.txt (proposed on devbox)");
  await expect(code.editor).toContainText("ONE");
  await code.approvals.getByRole("checkbox").first().uncheck();
  await code.button("Allow 1 of 2").click();
  await code.turnEnded();
  expect(harness.read("devbox", "proposal.txt")).toBe(`one\n${middle}TWO\n`);
  await expect(code.tab).toBeHidden();
});

test("a hidden panel calls for the user, and a withdrawn approval vanishes", async ({ code, harness }) => {
  await harness.play({ ...escalated("touch hidden.txt"), hold: "hide" });
  await code.send("while I am away");
  await expect(code.log).toContainText("Working");
  await code.composer.fill("half a thought");
  await code.page
    .locator(".activitybar")
    .getByRole("tab", { name: /^Explorer/ })
    .click();
  await code.catchUp();
  await harness.release("hide");

  await expect(code.icon.locator(".badge-content")).toHaveText("1");
  await expect(code.status).toContainText("1 approval");
  await expect(code.toasts).toContainText("devbox");
  await code.toasts.getByRole("link", { name: "Show" }).click();
  await expect(code.approvals).toContainText("touch hidden.txt");
  await expect(code.page.locator(".notification-list-item")).toHaveCount(0);
  await expect(code.composer).toHaveValue("half a thought");

  await code.approvals.getByRole("textbox").fill("a note");
  await code.button("Stop").click();
  await code.turnEnded();
  await expect(code.composer).toHaveValue("a note\nhalf a thought");
  await expect(code.approvals).toHaveCount(0);
  await expect(code.icon.locator(".badge")).toBeHidden();
  expect(harness.read("devbox", "hidden.txt")).toBeUndefined();

  await harness.play({ status: 400, error: "see [this](command:workbench.action.openSettings)", hold: "hide" });
  await code.send("fail while I am away");
  await expect(code.log).toContainText("Working");
  await code.icon.click();
  await expect(code.page.locator(".part.sidebar")).toBeHidden();
  await code.catchUp();
  await harness.release("hide");
  await expect(code.toasts).toContainText("command:workbench");
  await expect(code.toasts.locator(".notification-list-item-message a")).toHaveCount(0);
  await code.toasts.getByRole("button", { name: "Show", exact: true }).click();
  await code.turnEnded(2);

  await harness.play({ say: "Finished.", hold: "hide" });
  await code.send("finish while I am away");
  await expect(code.log).toContainText("Working");
  await code.icon.click();
  await expect(code.page.locator(".part.sidebar")).toBeHidden();
  await code.catchUp();
  await harness.release("hide");
  await expect(code.toasts).toContainText('"while I am away" is done');
  await code.toasts.getByRole("button", { name: "Show", exact: true }).click();
  await code.turnEnded(3);
});

test("ui/panel-state: a view that is moved or reloaded mid-turn has its transcript, draft and approval", async ({
  code,
  harness,
}) => {
  await harness.play({ say: "Before the move.", ...escalated("touch moved.txt") }, { say: "After the move." });
  await code.send("move me");
  await expect(code.approvals).toBeVisible();
  await code.composer.fill("still typing");

  await code.log.evaluate((log) => log.classList.add("old"));
  await code.command("Developer: Reload Webviews");
  await expect(code.panel.locator('[role="log"]:not(.old)')).toContainText("Before the move.");
  await expect(code.composer).toHaveValue("still typing");
  await expect(code.approvals).toContainText("touch moved.txt");

  await code.command("View: Move View");
  await expect(code.row("Explorer").or(code.row("Outline")).first()).toBeVisible();
  await code.picker.getByRole("textbox").fill("Agent");
  await code.pick("Agent");
  await code.pick("New Secondary Side Bar Entry");
  await expect(code.page.locator(".part.auxiliarybar")).toContainText(/move me/i);
  await expect(code.composer).toHaveValue("still typing");
  await code.button("Allow").click();
  await code.turnEnded();
  await expect(code.log.locator(".agentMessage")).toHaveText(["Before the move.", "After the move."]);
  expect(harness.read("devbox", "moved.txt")).toBe("");

  await code.command("View: Reset View Locations");
  await code.command("Agent: Open Panel");
});

test("reading a credential file asks, and the answer decides", async ({ code, harness }) => {
  const home = join(harness.layout.environments.devbox, "../../user/devbox");
  writeFileSync(join(home, ".netrc"), "machine walrus");
  const read = { tool: "read_file", arguments: { path: join(home, ".netrc"), environment_id: "devbox" } };
  await harness.play(read, { say: "Refused." }, read, { say: "Read." });
  for (const [turn, choice] of ["Decline", "Allow"].entries()) {
    await code.send("log in");
    await expect(code.approvals.locator(".script")).toHaveText(join(home, ".netrc"));
    await expect(code.approvals).toContainText("devbox");
    await code.button(choice).click();
    await code.turnEnded(turn + 1);
    expect((await harness.lastRequest()).results.at(-1)?.includes("walrus")).toBe(choice === "Allow");
  }
});

test("git asks once, for the whole thread", async ({ code, harness }) => {
  execFileSync("git", ["init", "-q", harness.layout.environments.devbox]);
  const onDevbox = { environment_id: "devbox" };
  await harness.play(run("git add deploy.toml", onDevbox), run("git rm --cached deploy.toml", onDevbox), {
    say: "Done.",
  });
  await code.send("stage it");
  await expect(code.approvals).toContainText(/Let commands change the git history of .* on devbox/);
  await expect(code.approvals).toContainText(/hooks.* stay protected/);
  await expect(code.button("Allow")).toBeHidden();
  await code.button("Allow in this thread").click();
  await code.turnEnded();
  expect((await harness.lastRequest()).results.at(-1)).toContain("rm 'deploy.toml'");
});
