import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { expect, run, test } from "./rig";

test("a crash gives its reason, and a restart resumes the thread", async ({ code, harness, server }) => {
  await harness.play(
    { say: "Remember the walrus." },
    run("true", { sandbox_permissions: "require_escalated", justification: "to wait" }),
  );
  await code.send("remember");
  await code.turnEnded();
  await code.send("and wait");
  await expect(code.approvals).toBeVisible();
  harness.write("local", "picked.txt", "tusks\n");
  await code.openFile("picked.txt");
  await code.editor.getByText("tusks").dblclick();
  await expect(code.button("Leave out picked.txt:1")).toBeVisible();
  await code.send("steered");
  await expect(code.log).toContainText("Joins at the next step");
  await expect(code.panel.locator(".composer .chip")).toHaveCount(0);
  await code.composer.fill("unsent");
  await code.catchUp();

  await expect.poll(() => server.sidecars()).toHaveLength(1);
  for (const pid of server.sidecars()) process.kill(pid, "SIGKILL");
  await expect(code.panel.getByRole("alert")).toContainText(/The sidecar stopped.*SIGKILL/);
  await expect(code.approvals).toHaveCount(0);
  await expect(code.panel.locator(".spin, .pulse")).toHaveCount(0);

  await code.button("Restart").click();
  await code.turnEnded(2);
  await expect(code.composer).toHaveValue("steered\nunsent");
  await expect(code.button("Remove picked.txt:1")).toBeVisible();
  await harness.play({ say: "Still here." });
  await code.composer.press("Enter");
  await code.turnEnded(3);
  expect((await harness.lastRequest()).text).toContain("Remember the walrus.");
  expect((await harness.lastRequest()).text).toContain("tusks");

  await code.command("Agent: Show Log");
  const output = code.page.locator(".part.panel");
  const filter = output.getByPlaceholder(/Filter/);
  // The log takes the focus when it has loaded, and with it what is being typed.
  await expect(async () => {
    await filter.fill("stopped");
    expect(await filter.inputValue()).toBe("stopped");
  }).toPass();
  await expect(output).toContainText(/ended\sby\sSIGKILL/);
  await code.page.getByRole("button", { name: /^Hide Panel/ }).click();
});

test("a binary that is missing or wrong names the cause and the way on", async ({ code, harness }) => {
  harness.write("local", "impostor", '#!/bin/sh\n[ "$1" = version ] || { echo "unknown command $1" >&2; exit 2; }\n');
  const causes = {
    "/no/such/sidecar": /no such file.*agentSidecar\.path/s,
    "./impostor": /must be an absolute path/,
    [harness.path("local", "impostor")]: /code 2.*unknown command serve/s,
  };
  for (const [path, cause] of Object.entries(causes)) {
    await code.configure({ "agentSidecar.path": path });
    await code.toasts.getByRole("button", { name: "Restart" }).click();
    await expect(code.panel.getByRole("alert")).toContainText(cause);
  }
  await code.configure({});
  await code.toasts.getByRole("button", { name: "Restart" }).click();
  await expect(code.button("Model: scripted")).toBeVisible();
});

test("a broken config.toml is named, and can be opened from the panel", async ({ code, harness }) => {
  writeFileSync(harness.configFile, 'modle = "x"\n');
  await code.command("Agent: Restart");
  await expect(code.panel.getByRole("alert")).toContainText(/config\.toml.*modle/s);
  await code.button("Edit configuration").click();
  await code.pick("config.toml");
  await expect(code.editor).toContainText("modle");
  writeFileSync(harness.configFile, harness.config);
  await code.button("Try again").click();
  await expect(code.button("Model: scripted")).toBeVisible();
});

test("a first run leads to a working model, and stores the key for every client", async ({ code, harness }) => {
  const key = "sk-test-0123456789";
  writeFileSync(harness.configFile, "");
  await code.command("Agent: Restart");
  await expect(code.button("Set up a model")).toBeVisible();
  await code.send("hello?");
  await expect(code.panel.locator(".banner.error")).toContainText("no model");
  await expect(code.composer).toHaveValue("hello?");

  await code.button("Set up a model").click();
  await code.pick(/OpenAI.*needs an API key/);
  await code.answer(/API key for OpenAI/, key);
  await harness.play({ say: "OK" });
  await code.pick("scripted-mini");
  await expect(code.button("Model: scripted-mini")).toBeVisible();
  await harness.play({ say: "Hello." });
  await code.composer.press("Enter");
  await expect(await code.turnEnded()).toContainText("Worked");

  const stored = () => readFileSync(join(dirname(harness.configFile), "credentials.json"), "utf8");
  expect(stored()).toContain(key);
  expect(readFileSync(harness.configFile, "utf8")).toBe("model = 'scripted-mini'\nmodel_provider = 'openai'\n");

  writeFileSync(harness.configFile, harness.config);
  await code.command("Agent: Forget API Keys");
  await expect.poll(stored).not.toContain(key);
  await expect.poll(() => code.newThread().then(() => code.button("Model: scripted").isVisible())).toBe(true);
});

test("another provider is asked for and checked, and config.toml stays the one source of truth", async ({
  code,
  harness,
}) => {
  const gateway = createServer((_, reply) =>
    reply.writeHead(502).end("<html><title>Bad Gateway</title><h1>nginx</h1></html>"),
  );
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  writeFileSync(harness.configFile, 'model = "scripted"\nmodel_provider = "renamed"\n');
  await code.command("Agent: Restart");
  await expect(code.panel.getByRole("alert")).toContainText('there is no model provider "renamed"');
  await code.button("Set up a model").click();
  await code.pick("Another provider");
  for (const address of [`http://127.0.0.1:${(gateway.address() as AddressInfo).port}/v1`, harness.layout.modelUrl]) {
    await code.answer(/address/, address);
    await code.pick("Responses");
    await code.answer(/API key/, "");
    if (address !== harness.layout.modelUrl)
      await expect(code.picker).toContainText(/HTTP 502: Bad Gateway(?!.*nginx)/);
  }
  gateway.close();
  await harness.play({ say: "OK" }, { say: "Hello." });
  await code.pick("scripted-mini");
  await code.answer(/name/, "mine");
  await expect(code.button("Model: scripted-mini")).toBeVisible();
  const saved = readFileSync(harness.configFile, "utf8");
  expect(saved).toContain(`[model_providers.mine]\nbase_url = '${harness.layout.modelUrl}'`);
  await code.send("hello");
  await code.turnEnded();

  writeFileSync(harness.configFile, saved.replaceAll("mine", "ours").replace("scripted-mini", "later"));
  await code.send("again");
  await expect(code.button("Set up a model")).toBeVisible();
  await code.newThread();
  await expect(code.button("Model: later")).toBeVisible();
});

test("a crash keeps the partial answer and a waiting image", async ({ code, harness, server }) => {
  await harness.play({ say: "Half of an answer, and then the rest", pause: "never" });
  await code.send("begin");
  await expect(code.log).toContainText("Half");
  await code.composer.evaluate(async (composer) => {
    const [canvas, clipboardData] = [new OffscreenCanvas(8, 8), new DataTransfer()];
    canvas.getContext("2d");
    clipboardData.items.add(new File([await canvas.convertToBlob()], "a.png", { type: "image/png" }));
    composer.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
  });
  await code.send("with a picture");
  await expect(code.log).toContainText("Joins at the next step");
  for (const pid of server.sidecars()) process.kill(pid, "SIGKILL");
  await expect(code.log.locator(".bubble.waiting")).toContainText("Not sent");
  await code.button("Restart").click();
  await code.turnEnded();
  await expect(code.log.locator(".agentMessage")).toContainText("Half");
  await expect(code.composer).toHaveValue("with a picture");
  await expect(code.button("Remove Image")).toBeVisible();
  await code.button("Remove Image").click();
  await code.composer.clear();
});
