import { expect, run, test } from "./rig";

test("a command's port is offered, opened, listed and stopped", async ({ code, harness }) => {
  const port = 10_000 + Math.floor(Math.random() * 20_000);
  const server = `require("http").createServer((_, answer) => answer.end("the app")).listen(${port}, "127.0.0.1")`;
  await harness.play(run(`'${process.execPath}' -e '${server}'`, { environment_id: "devbox", yield_time_ms: 250 }), {
    say: "It is up.",
  });
  await code.send("serve it");
  await code.turnEnded();

  await expect(code.page.getByText(`A command on devbox listens on port ${port}.`).first()).toBeVisible();
  const opened = code.page.context().waitForEvent("page");
  await code.page.getByRole("button", { name: "Open in Browser" }).click();
  await (await opened).close();

  await code.command("Agent: Forwarded Ports");
  const url = /http:\/\/[\d.]+:\d+/.exec(await code.row(`devbox:${port}`).innerText())?.[0] ?? "";
  expect(await (await fetch(url)).text()).toBe("the app");
  await code.pressRowButton(`devbox:${port}`, "Stop");
  await expect(() => expect(fetch(url)).rejects.toThrow()).toPass();

  await code.command("Agent: Forwarded Ports");
  await code.pick("Forward a Port");
  const reopened = code.page.context().waitForEvent("page");
  await code.page.getByPlaceholder("devbox:3000").fill(`devbox:${port}`);
  await code.page.keyboard.press("Enter");
  await (await reopened).close();
  expect(await (await fetch(url)).text()).toBe("the app");

  await code.button("End").click(); // or its thread would keep the sidecar at work in later tests
  await expect(code.button("End")).toBeHidden();
});
