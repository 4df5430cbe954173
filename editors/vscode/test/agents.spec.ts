import { execSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { expect, patch, run, test } from "./rig";

const commitAll = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm first";

test("a question is answered, and a subagent asks under its name and opens its thread", async ({ code, harness }) => {
  const ask = { tool: "ask_user", arguments: { question: "Which colour?", options: ["<b>red</b>", "blue"] } };
  const spawn = { tool: "spawn_agent", arguments: { task_name: "painter", message: "Paint it." } };
  await harness.play(
    ask,
    ask,
    ask,
    ask,
    { calls: [spawn, { tool: "wait_agent", arguments: {} }] },
    run("echo red > paint.txt", { sandbox_permissions: "require_escalated", justification: "to paint" }),
    { say: "It is red." },
    { tool: "web_fetch", arguments: { url: `${harness.layout.modelUrl}/page?q=1` } },
    { say: "Painted." },
  );
  await code.send("paint the shed");
  const answered = (count: number) =>
    expect(code.log.locator(".toolCall .mark:not(.waiting, .running)")).toHaveCount(count);
  await expect(code.panel.getByRole("region", { name: "Question: Which colour?" })).toBeVisible();
  await code.shoot("question");
  await code.panel.getByRole("heading", { name: "Which colour?" }).click();
  await code.page.keyboard.type("2");
  await expect(code.composer).toHaveValue("2");
  await code.composer.clear();
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("q");
  await expect(code.button("<b>red</b>").locator("kbd")).toBeVisible();
  await code.page.keyboard.press("1");
  await answered(1);
  await code.panel.getByRole("textbox", { name: "Your own answer" }).fill("teal, 2 coats");
  await code.page.keyboard.press("Enter");
  await answered(2);
  await code.button("Skip").click();
  await answered(3);
  await code.button("blue").click();

  await expect(code.approvals).toContainText("Subagent painter: Run this command");
  await expect(code.log.locator(".subagent")).toContainText("Subagent painter: $ echo red");
  await code.switchThread(() => code.button("Open the subagent's thread").click());
  await expect(code.log).toContainText("Paint it.");
  await code.button("Allow").click();
  await expect(code.log).toContainText("It is red.");
  await code.switchThread(() => code.button("Back to paint the shed").click());
  await expect(code.log.locator(".subagent")).toContainText(/It is red\..*paint\.txt/s);
  await expect(code.approvals).toContainText("/page?q=1");
  await code.shoot("subagent");
  await code.button("Decline").click();
  await code.turnEnded();
  const { results } = await harness.lastRequest();
  expect(results.slice(0, 4)).toEqual([
    expect.stringContaining("<b>red</b>"),
    expect.stringContaining("teal, 2 coats"),
    expect.not.stringMatching(/<b>|teal/),
    expect.stringContaining("blue"),
  ]);
  await expect(code.log.locator(".userMessage")).toHaveCount(1);

  writeFileSync(harness.configFile, `approval_policy = "untrusted"\nweb_search = "live"\n${harness.config}`);
  await code.switchThread(() => code.send("/new"));
  await harness.play(
    { tool: "web_search", arguments: { query: "shed paint" } },
    { ...spawn, arguments: { ...spawn.arguments, worktree: true } },
    { say: "Never mind." },
  );
  await code.send("look it up");
  for (const question of [/search the web.*shed paint/s, /worktree for the subagent painter/]) {
    await expect(code.approvals).toContainText(question);
    await code.button("Decline").click();
  }
  await code.turnEnded();
});

test("a review's findings are comments, and a worktree's changes are brought back", async ({ code, harness }) => {
  for (const machine of ["local", "devbox"] as const) {
    harness.write(machine, "shed.txt", "roof\nwalls\n");
    execSync(commitAll, { cwd: harness.path(machine, "") });
  }
  harness.write("devbox", "shed.txt", "roof\nholes\n");
  const finding = {
    title: "It leaks",
    body: "**Mend** [it](command:x)",
    priority: 1,
    path: "shed.txt",
    startLine: 2,
    endLine: 2,
  };
  await harness.play({ say: JSON.stringify({ summary: "One fault.", findings: [finding] }) });
  await code.send("/review on devbox the walls");
  await code.turnEnded();
  expect((await harness.lastRequest()).text).toMatch(/the walls/);
  await code.log.getByText("shed.txt:2").click();
  await expect(code.editor).toContainText("holes");
  const comment = code.page.locator(".review-widget");
  await expect(comment).toContainText(/P1.*It leaks.*\*\*Mend\*\* \[it\]\(command:x\)/s);
  await code.shoot("finding");
  await comment.getByRole("button", { name: "Dismiss Finding" }).click();
  await expect(comment).toHaveCount(0);

  await code.switchThread(() => code.send("/worktree"));
  await expect(code.panel.locator(".banners")).toContainText("This thread works in a worktree.");
  await harness.play(patch("local", "*** Update File: shed.txt\n@@\n-roof\n+tiles"), { say: "See `shed.txt:1`." });
  await code.send("tile it");
  await code.turnEnded();
  await code.log.locator(".agentMessage").getByText("shed.txt:1").click();
  await expect(code.editor).toContainText("tiles");
  await expect(code.lens("Keep")).toBeVisible();
  expect(harness.read("local", "shed.txt")).toBe("roof\nwalls\n");
  await code.button("Bring changes back").click();
  await code.turnEnded(2);
  expect(harness.read("local", "shed.txt")).toBe("tiles\nwalls\n");
  await code.shoot("worktree");
  await code.command("Agent: Threads…");
  await expect(code.row("tile it")).toBeVisible();
  await code.page.keyboard.press("Escape");
  for (const machine of ["local", "devbox"] as const) rmSync(harness.path(machine, ".git"), { recursive: true });
});
