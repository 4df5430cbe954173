import { expect, run, test } from "./rig";

test("ui/draft: each thread keeps its draft, across switches and a reload that doubles no message", async ({
  code,
  harness,
  server,
}) => {
  await harness.play({ say: "About apples." }, { say: "About pears." });
  await code.send("apples");
  await code.turnEnded();
  await code.composer.fill("more on apples");
  await code.command("Agent: New Thread");
  await expect(code.composer).toHaveValue("");
  await code.send("pears");
  await code.turnEnded();
  await code.composer.fill("more on pears");
  await code.newThread();
  await code.composer.fill("not yet a thread");

  await code.button(/^apples/).click();
  await expect(code.composer).toHaveValue("more on apples");
  await harness.play({ say: "More of it and more", pause: "never" });
  await code.composer.press("Enter");
  await expect(code.log).toContainText("More");
  await code.send("steered");
  await expect(code.log).toContainText("Joins at the next step");
  await code.composer.fill("still more");
  await code.catchUp();
  const stayed = server.sidecars();
  await code.reload();
  await expect(code.log).toContainText(/About apples\..*More.*steered.*Joins at the next step/s);
  await expect(code.composer).toHaveValue("still more");
  // The turn runs in the sidecar that stayed behind, and a restart ends that one too.
  await code.command("Agent: Restart");
  await code.turnEnded(2);
  await expect.poll(() => server.sidecars().filter((pid) => stayed.includes(pid))).toEqual([]);
  await expect(code.log.locator(".bubble .words")).toHaveText(["apples", "more on apples", "steered"]);
  await expect(code.composer).toHaveValue("still more");

  await code.command("Agent: Threads…");
  await code.pick("pears");
  await expect(code.composer).toHaveValue("more on pears");
  await code.newThread();
  await expect(code.composer).toHaveValue("not yet a thread");
  await code.composer.clear();
});

test("a thread is renamed, forked from a turn, and deleted", async ({ code, harness }) => {
  await harness.play({ say: "First answer." }, { say: "Second answer." }, { say: "Another way." });
  await code.send("original");
  await code.turnEnded();
  await code.send("go on");
  await code.turnEnded(2);

  await code.button("Fork from this turn").first().click();
  await expect(code.log.locator(".agentMessage")).toHaveText(["First answer."]);
  await expect(code.page.locator(".part.sidebar .title-label")).toContainText("original (fork)");
  await code.command("Agent: Rename Thread…");
  await expect(code.picker).toContainText("Rename thread");
  await code.page.keyboard.type("the $(bug) branch\n");
  await expect(code.page.locator(".part.sidebar .title-label")).toContainText(/the \$.?\(bug\) branch/);
  await code.send("differently");
  await code.turnEnded(2);
  expect((await harness.lastRequest()).text).not.toContain("Second answer.");

  await code.command("Agent: Threads…");
  await code.pressRowButton("(bug) branch", "Delete");
  await code.confirm("Delete");
  await expect(code.log).toBeHidden();
  await code.command("Agent: Threads…");
  await expect(code.row("original")).toHaveCount(1);
  await expect(code.row("branch")).toHaveCount(0);
  await code.pressRowButton("original", "Fork");
  await expect(code.log.locator(".agentMessage")).toHaveText(["First answer.", "Second answer."]);
});

test("the context is compacted on request", async ({ code, harness }) => {
  await harness.play({ say: "A long-winded answer." }, { say: "The gist of it." }, { say: "Going on." });
  await code.send("explain");
  await code.turnEnded();
  await code.composer.pressSequentially("/comp");
  await expect(code.panel.getByRole("option")).toHaveText([/\/compact/]);
  await code.composer.press("Enter");
  await code.turnEnded(2);
  await code.button(/Context compacted/).click();
  await expect(code.log).toContainText("The gist of it.");

  await code.send("and then?");
  await code.turnEnded(3);
  expect((await harness.lastRequest()).text).toContain("The gist of it.");
});

test("a thread in the background shows its work and its failure, and keeps what was allowed", async ({
  code,
  harness,
}) => {
  const escalated = run("mkdir -p allowed", { sandbox_permissions: "require_escalated", justification: "Once" });
  await harness.play(escalated, { say: "Made." });
  await code.send("the long job");
  await code.button("Allow in this thread").click();
  await code.turnEnded();
  await code.newThread();
  await code.button(/^the long job/).click();
  await expect(code.log).toContainText("Made.");
  await harness.play(escalated, run("tail -f /dev/null", { yield_time_ms: 250 }), {
    status: 400,
    error: "it broke",
    hold: "fail",
  });
  await code.send("again");
  await expect(code.button("Running commands: 1")).toBeVisible();
  await expect(code.log.locator(".outcome")).toHaveText(["exit 0", "exit 0"]);

  await code.switchThread(() => code.send("/fork"));
  await expect(code.log).toContainText("it goes on in the original thread");
  const other = code.panel.getByRole("list", { name: "Other threads" });
  await expect(other).toHaveText(/the long job.*working, 1 command running/);
  await expect(code.status).toContainText("1 working in the background");
  await harness.release("fail");
  await expect(other).toContainText("failed, 1 command running");
  await other.getByRole("button").click();
  await expect(code.log).toContainText("it broke");
  await expect(other).toBeHidden();
  await code.button("End").click();
  await expect(code.button(/^Running commands/)).toBeHidden();
});
