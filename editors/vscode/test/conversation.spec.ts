import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type * as agent from "../src/protocol/generated";
import { expect, run, test } from "./rig";
import { withClient } from "./rig/client";

test("a turn shows reasoning, the plan, commands on each machine and streamed Markdown", async ({ code, harness }) => {
  const plan = (status: string) => ({
    tool: "update_plan",
    arguments: {
      plan: [
        { step: "Look around", status },
        { step: "Report", status: "pending" },
      ],
    },
  });
  await harness.play(
    { think: "First the machines.\n\nThen the hidden part.", ...plan("in_progress") },
    run("echo on $HARNESS_MACHINE; exit 3", { environment_id: "devbox" }),
    run(String.raw`printf '10%%\r\033[32m100%%\033[0m on %s\n' $HARNESS_MACHINE`),
    plan("completed"),
    { say: "It is **done**, as you see below.\n\n```js\nconst answer = 42;\n```\n\nThe end.", pause: "midway" },
  );
  await code.send("look around");

  await expect(code.log.locator(".agentMessage strong")).toHaveText("done");
  await expect(code.status).toContainText("working");
  await expect(code.log.getByRole("timer")).toHaveText(/^[1-9]\d* s$/);
  await harness.release("midway");
  const end = await code.turnEnded();

  await expect(code.log.locator(".hljs-keyword")).toHaveText("const");
  await code.button("Copy code").click();
  await expect.poll(() => code.page.evaluate(() => navigator.clipboard.readText())).toBe("const answer = 42;\n");

  await code.button("Copy the answer").click();
  await expect
    .poll(() => code.page.evaluate(() => navigator.clipboard.readText()))
    .toMatch(/^It is \*\*done.*The end\.$/s);

  await expect(code.log).not.toContainText("the hidden part");
  await code.button(/^Thought/).click();
  await expect(code.log).toContainText("the hidden part");
  await expect(code.log.locator(".plan")).toHaveText([/1 of 2 done/]);
  await expect(code.log.locator(".command .machine")).toHaveText(["devbox", "local"]);
  await expect(code.log.locator(".command .output")).toHaveText(["on devbox", "100% on local"]);
  await expect(code.log.locator(".command .outcome")).toHaveText(["exit 3", "exit 0"]);
  await expect(code.panel.getByRole("meter")).toHaveAttribute("aria-valuetext", /^[1-9].* of 20,000,000 tokens/);

  await code.button(/^Worked for/, end).click();
  await expect(end).toContainText("5 model requests");
  await expect(end).toContainText(/model \d/);
});

test("file links open the file at its line, on its machine", async ({ code, harness }) => {
  await harness.play({
    say: "See [the sum, a.js:1](src/cart.js#L2), `devbox:deploy.toml` and `gone.txt`, not `items.reduce`, at cart.js:3.",
  });
  await code.send("where?");
  await code.turnEnded();
  await expect(code.log.getByRole("link")).toHaveText([
    "the sum, a.js:1",
    "devbox:deploy.toml",
    "gone.txt",
    "cart.js:3",
  ]);

  await code.log.getByRole("link", { name: "the sum" }).click();
  await expect(code.tab).toContainText("cart.js");
  await expect(code.page.locator(".statusbar")).toContainText("Ln 2,");
  await code.log.getByRole("link", { name: "deploy.toml" }).click();
  await expect(code.editor).toContainText(/port\s=\s80/);
  await code.log.getByRole("link", { name: "cart.js:3" }).click();
  await expect(code.tab).toContainText("cart.js");
  await expect(code.page.locator(".statusbar")).toContainText("Ln 3,");
  await code.log.getByRole("link", { name: "gone.txt" }).click();
  await expect(code.panel.getByRole("alert")).toContainText("gone.txt");
});

test("text from the model, a command or the user stays text", async ({ code, harness }) => {
  let hits = 0;
  const images = createServer((_, response) => response.end(String(++hits))).listen(0, "127.0.0.1");
  await once(images, "listening");
  const image = `http://127.0.0.1:${(images.address() as AddressInfo).port}/pixel.png`;
  const markup = `<img src="${image}" onerror="document.title='ran'"><b>bold</b>`;
  await harness.play(run(`cat <<'END'\n${markup}\nEND`), {
    say: `${markup}\n\n![chart](${image}) [settings](command:workbench.action.openSettings) [js](javascript:void(0))\n\n\`\`\`"><b>\n${markup}\n\`\`\``,
  });
  await code.send(markup);
  await code.turnEnded();

  for (const part of [".bubble", ".output", ".agentMessage"])
    await expect(code.log.locator(part)).toContainText(markup);
  await expect(code.log.locator("img, b, script")).toHaveCount(0);
  await expect(code.log.locator('a:not([href^="http:"])')).toHaveCount(0);
  await expect(code.log.getByRole("link", { name: "Image: chart" })).toBeVisible();

  const blocked = await code.log.evaluate(
    (_, src) =>
      new Promise((resolve) => {
        document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        Object.assign(new Image(), { src });
      }),
    image,
  );
  expect([blocked, hits]).toEqual(["img-src", 0]);
  images.close();
});

test("a retry is shown and doubles no text, and a failure gives its cause", async ({ code, harness }) => {
  await harness.play({ say: "A first attempt at it", cut: true }, { say: "The whole answer", hold: "retry" });
  await code.send("try");
  await expect(code.log.getByRole("status")).toContainText(/Retrying in .*\(1 of \d+\)/);
  await harness.release("retry");
  await code.turnEnded();
  await expect(code.log.locator(".agentMessage")).toHaveText(["The whole answer"]);
  await expect(code.log).not.toContainText("Retrying");

  await harness.play({ status: 400, error: "that model has retired" });
  await code.send("again");
  await expect((await code.turnEnded(2)).getByRole("alert")).toContainText("that model has retired");

  await harness.play({ say: "At last" });
  await code.button("Retry").click();
  await code.turnEnded(3);
  await expect(code.log.locator(".agentMessage").last()).toHaveText("At last");
  await expect(code.button("Retry")).toBeHidden();
});

test("a turn and its thread show their cost", async ({ code, harness }) => {
  writeFileSync(harness.configFile, `models."*".price = { input = 1e-9, output = 1e6 }\n${harness.config}`);
  await code.newThread();
  await harness.play({ say: "ok" }, { say: "ok" });
  await code.send("go");
  await code.turnEnded();
  await code.send("again");
  await expect(await code.turnEnded(2)).toContainText("· $1.00");
  await expect(code.panel.getByTitle("What this thread has cost")).toHaveText("$2.00");
});

test("ui/freeze: 20,000 deltas leave typing, focus and the reader's place alone", async ({ code, harness }) => {
  harness.write("local", "typing.txt", "");
  const flood = { say: "word{{n}} ", repeat: 20_000, rate: 5000, hold: "flood" };
  await harness.play({ say: "Line {{n}}\n\n", repeat: 100, ...run("true") }, flood);
  await code.send("flood");
  await expect(code.log.locator(".outcome")).toBeInViewport();
  await code.openFile("typing.txt");
  await code.log.hover();
  await code.page.mouse.wheel(0, -1e6);
  await expect(code.log.locator(".bubble")).toBeInViewport();

  await harness.release("flood");
  await expect(code.log).toContainText("word0 ");
  await code.page.keyboard.type("typed while it streams");
  await code.turnEnded();
  await code.page.keyboard.type(", and after");
  await code.page.keyboard.press("Control+s");
  await expect.poll(() => harness.read("local", "typing.txt")).toBe("typed while it streams, and after");
  const words = (await code.log.locator(".agentMessage").last().textContent())?.trim().split(" ");
  expect(words).toEqual(Array.from({ length: flood.repeat }, (_, n) => `word${n}`));
  await expect(code.log.locator(".bubble")).toBeInViewport();

  await code.button("Jump to the latest").click();
  await expect(code.log.locator(".end")).toBeInViewport();
});

test("a long turn draws its latest rows, and earlier ones on request", async ({ code, harness }) => {
  const read = { tool: "read_file", arguments: { path: "README.md" } };
  await harness.play({ ...read, calls: Array.from({ length: 149 }, () => read) }, { say: "Read it all." });
  await code.send("the first words");
  await code.turnEnded();
  await expect(code.log.locator(".row")).toHaveCount(100);
  await code.button("Show earlier").click();
  await expect(code.log.locator(".toolCall")).toHaveCount(150);
  await expect(code.log).toContainText("the first words");
});

test("a resumed thread fetches its older turns on request", async ({ code, harness }) => {
  await withClient(harness, async (client) => {
    const { threadId } = await client.sendRequest<agent.State>("agent/thread/start", {});
    for (let turn = 1; turn <= 21; turn++) {
      await harness.play({ say: `Answer ${turn}.` });
      const completed = new Promise((resolve) => client.onNotification("agent/turn/completed", resolve));
      await client.sendRequest("agent/turn/start", { threadId, input: [{ type: "text", text: `question ${turn}` }] });
      await completed;
    }
  });
  await code.newThread();
  await code.button(/^question 1/).click();
  await expect(code.log.locator(".agentMessage").first()).toHaveText("Answer 2.");
  await code.button("Show earlier").click();
  await expect(code.log.locator(".agentMessage")).toHaveText(Array.from({ length: 21 }, (_, n) => `Answer ${n + 1}.`));
  await expect(code.button("Show earlier")).toBeHidden();
});

test("a table keeps its cells readable, and a long message is folded", async ({ code, harness }) => {
  const cells = (text: string) => `|${` ${text} |`.repeat(6)}`;
  await harness.play({ say: [cells("Head"), cells("---"), cells("a few short words")].join("\n") });
  await code.send(Array.from({ length: 15 }, (_, n) => `line ${n}`).join("\n"));
  await code.turnEnded();
  const [head, body] = [
    await code.log.locator("th").first().boundingBox(),
    await code.log.locator("td").first().boundingBox(),
  ];
  expect(body?.height).toBeCloseTo(head?.height ?? 0, -1);
  await expect(code.log).not.toContainText("line 14");
  await code.button("Show all").click();
  await expect(code.log).toContainText("line 14");
});
