import { expect, patch, run, test } from "./rig";

// Each of the two takes ten seconds, so they share them.
test("a pasted image may have 20 MiB, and a model that is silent for ten seconds is named", async ({
  code,
  harness,
}) => {
  await harness.play({ say: "At last", hold: "slow" });
  await code.send("take your time");
  await expect(code.log).toContainText("Working");

  // The browser's clipboard encodes an image anew, which would change its size.
  const paste = (size: number) =>
    code.composer.evaluate((composer, size) => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([new Uint8Array(size)], "a.png", { type: "image/png" }));
      composer.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }, size);

  await paste(20 * 2 ** 20 + 1);
  await expect(code.panel.locator(".banner").filter({ hasText: "larger than 20 MiB" })).toBeVisible();
  await code.button("Dismiss").last().click();
  await paste(20 * 2 ** 20);
  await code.button("Remove Image").click();
  await expect(code.button("Remove Image")).toBeHidden();

  await expect(code.log).toContainText(/Waiting for the model, .+ so far/);
  await expect(code.log.getByRole("timer")).toHaveText(/^\d\d s$|min/);
  await harness.release("slow");
  await code.turnEnded();
});

test("a card holds the last 32,000 characters of output", async ({ code, harness }) => {
  await harness.play(run("printf 'ab%031999d' 0"), { say: "Done." });
  await code.send("print");
  await code.turnEnded();
  await expect(code.log.getByLabel("Output")).toHaveText("b" + "0".repeat(31_999));
});

test("a card holds 400 lines of a hunk", async ({ code, harness }) => {
  await harness.play(patch("local", "*** Add File: long.txt" + "\n+line".repeat(401)), { say: "Done." });
  await code.send("write");
  await code.turnEnded();
  await code
    .button(/^(?!Open).*long\.txt/, code.log)
    .first()
    .click();
  await expect(code.log.locator(".diff .insertion")).toHaveCount(400);
  await expect(code.log).toContainText("1 more lines are in the diff editor");
});

test("code is highlighted up to 20,000 characters", async ({ code, harness }) => {
  const block = (keyword: string, size: number) => "```js\n" + `${keyword} `.padEnd(size - 1, "x") + "\n```\n";
  await harness.play({ say: block("const", 20_000) + block("let", 20_001) });
  await code.send("write");
  await code.turnEnded();
  await expect(code.log.locator("pre code")).toHaveCount(2);
  await expect(code.log.locator(".hljs-keyword")).toHaveText(["const"]);
});
