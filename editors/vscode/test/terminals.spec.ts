import { expect, run, test } from "./rig";

for (const machine of ["local", "devbox"] as const) {
  test(`a running command on ${machine} opens as a terminal that takes typing`, async ({ code, harness }) => {
    const script = `echo "name on $HARNESS_MACHINE?"; read -r name; echo "$name $(stty size)" > typed.txt; exit 4`;
    await harness.play(run(script, { environment_id: machine, tty: true, yield_time_ms: 250 }), {
      say: "It waits for you.",
    });
    await code.send("ask me");
    await code.turnEnded();
    await expect(code.log.locator(".output")).toHaveText(`name on ${machine}?`);

    await code.button("Terminal").click();
    const screen = code.page.locator(".terminal-wrapper.active .xterm-rows");
    await expect(screen).toContainText(`name on ${machine}?`);
    const rows = await screen.locator("> div").count();
    await code.page.keyboard.type("Zoë\n");
    await expect(screen).toContainText("exited with code 4");
    expect(harness.read(machine, "typed.txt")).toMatch(new RegExp(`^Zoë ${rows} \\d+\n$`));
    await expect(code.log.locator(".outcome")).toHaveText("exit 4");
    await code.command("Terminal: Kill All Terminals");
  });
}

test("running commands are listed and stopped", async ({ code, harness }) => {
  const waiting = (name: string, machine: string) =>
    run(`echo ${name}; tail -f /dev/null`, { environment_id: machine, yield_time_ms: 250 });
  await harness.play(waiting("server", "devbox"), waiting("watcher", "local"), { say: "Both are up." });
  await code.send("start both");
  await code.turnEnded();

  await code.button("Running commands: 2").click();
  await expect(code.row("echo")).toHaveText([/echo server.*devbox/, /echo watcher.*local/]);
  await code.pressRowButton("echo server", "Stop");
  await expect(code.button("Running commands: 1")).toBeVisible();
  await code.button("End", code.log.locator(".command").last()).click();
  await expect(code.button(/^Running commands/)).toBeHidden();
});
