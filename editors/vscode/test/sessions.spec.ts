import type * as agent from "../src/protocol/generated";
import { expect, run, test } from "./rig";
import { withClient } from "./rig/client";

const asking = (cmd: string) => run(cmd, { sandbox_permissions: "require_escalated", justification: "to wait" });

test("turns outlive a reload, and another client finishes one", async ({ code, harness, server }) => {
  await code.restartAfresh(); // or an earlier test's thread may keep this sidecar at work
  await harness.play(asking("echo aside > aside.txt"));
  await code.send("on the side");
  await expect(code.approvals).toBeVisible();
  await code.newThread();
  await harness.play(run('echo "name?"; read -r name; echo "hello $name"; cat', { tty: true, yield_time_ms: 250 }), {
    say: "Before.",
    ...asking("echo once >> once.txt"),
  });
  await code.send("the main job");
  const queue = code.panel.getByRole("list", { name: "2 approvals are waiting" });
  await expect(queue).toBeVisible();
  await code.button("Terminal").click();
  const screen = code.page.locator(".terminal-wrapper.active .xterm-rows");
  await expect(screen).toContainText("name?");
  await code.send("steered");
  await expect(code.log).toContainText("Joins at the next step");
  const threadId = await code.panel.getByRole("main").getAttribute("data-thread");
  const before = server.sidecars();

  // With the panel hidden, its page loads only after this click. No digit may answer the card.
  await code.icon.click();
  await expect(code.page.locator(".part.sidebar")).toBeHidden();
  await code.page.reload();
  await expect(code.status).toContainText("approval");
  await expect(screen).toContainText("name?");
  await code.status.click();
  await expect(code.status.getByRole("button")).not.toBeFocused();
  await code.page.keyboard.type("1 2 3 4", { delay: 100 });
  await expect(code.composer).toHaveValue("1 2 3 4");
  await code.composer.clear();
  await expect(queue).toContainText("once.txt");
  const others = code.panel.getByRole("list", { name: "Other threads" });
  await expect(others).toHaveText(/on the side.*waiting for you/);
  await expect(code.log).toContainText("Joins at the next step");
  await screen.click({ force: true });
  await code.page.keyboard.type("Ada\n");
  await expect(code.log).toContainText("hello Ada");

  await harness.play({ say: "After." }, { say: "From afar." });
  await withClient(harness, async (client) => {
    client.onRequest("agent/approval/request", () => ({ decision: "accept" }));
    await client.sendRequest("agent/thread/resume", { threadId });
    await code.turnEnded();
    await expect(queue).toBeHidden();
    await expect(code.log.locator(".userMessage .words, .agentMessage")).toHaveText([
      "the main job",
      "Before.",
      "steered",
      "After.",
    ]);
    await expect(code.composer).toHaveValue("");
    expect([harness.read("local", "once.txt"), harness.read("local", "aside.txt")]).toEqual(["once\n", undefined]);

    const input = [{ type: "text", text: "from elsewhere" }];
    const { itemId } = await client.sendRequest<agent.TurnResult>("agent/turn/start", { threadId, input });
    await code.turnEnded(2);
    await expect(code.log).toContainText(/from elsewhere.*From afar\./s);
    await code.button("End").click();
    await client.sendRequest("agent/thread/rewind", { threadId, itemId });
    await expect(code.log).not.toContainText("From afar.");
  });

  await harness.play({ say: "Aside, done." });
  await code.button("Allow").click();
  await expect(others).toHaveText(/on the side.*done/);
  expect(harness.read("local", "aside.txt")).toBe("aside\n");
  await code.command("Terminal: Kill All Terminals");
  await code.button("Dismiss on the side").click();
  await code.switchThread(() => code.send("/new"));
  await expect.poll(() => server.sidecars().filter((pid) => before.includes(pid)).length).toBeLessThan(before.length);
});
