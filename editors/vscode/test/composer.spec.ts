import { expect, test } from "./rig";

test("@ completes files on any machine, and $ skills, by keyboard", async ({ code, harness }) => {
  const options = code.panel.getByRole("option");
  await code.composer.pressSequentially("compare @cart");
  await expect(options).toHaveText([/@src\/cart\.js/]);
  await code.composer.press("Enter");
  await code.composer.pressSequentially("with @devbox:depl");
  await expect(options).toHaveText([/@devbox:deploy\.toml/]);
  await code.composer.press("Tab");
  await code.composer.pressSequentially("$rel");
  await expect(options).toHaveText([/\$release-notes.*Writes the notes/]);
  await code.composer.press("Enter");
  await expect(code.composer).toHaveValue("compare @src/cart.js with @devbox:deploy.toml $release-notes ");

  await harness.play({ say: "Compared." });
  await code.composer.press("Enter");
  await code.turnEnded();
  const { text } = await harness.lastRequest();
  for (const attached of ["items.reduce", "port = 80", "Begin every note with a verb."])
    expect(text).toContain(attached);
});

test("the selection, a file's problems and a pasted image go with the message", async ({ code, harness }) => {
  harness.write("local", "picked.json", '{\n  "first": 1,\n  "second": 2\n  "third": 3\n}\n');
  await code.openFile("picked.json");
  await expect(code.editor.locator(".squiggly-error")).toBeVisible();
  await code.editor.getByText("third").click({ button: "right" });
  // A menu ignores clicks until a timer of its own has run.
  await code.page.getByRole("menuitem", { name: "Add Problems to Agent" }).hover();
  await code.page.keyboard.press("Enter");
  await expect(code.button("Remove 1 problem")).toBeVisible();
  await expect(code.composer).toBeFocused();

  await code.editor.getByText("first").click({ clickCount: 3 });
  await code.command("Agent: Add Selection to Agent");
  await expect(code.button("Remove picked.json:2")).toBeVisible();
  await expect(code.composer).toBeFocused();
  await code.editor.getByText("second").click({ clickCount: 3 });
  await expect(code.button("Leave out picked.json:3")).toBeVisible();

  const image = await code.page.evaluate(async () => {
    const canvas = new OffscreenCanvas(8, 8);
    canvas.getContext("2d")?.fillRect(0, 0, 4, 4);
    await navigator.clipboard.write([new ClipboardItem({ "image/png": await canvas.convertToBlob() })]);
    return "data:image/png;base64,iVBOR";
  });
  await code.composer.click();
  await code.composer.press("Control+v");
  await expect(code.button("Remove Image")).toBeVisible();

  await harness.play({ say: "Seen." });
  await code.send("what is wrong?");
  await code.turnEnded();
  await expect(code.log.locator(".chip")).toHaveText(["1 problem", "picked.json:2", "Image", "picked.json:3"]);
  await expect(code.panel.locator(".composer .chip")).toHaveCount(0);
  const { text, body } = await harness.lastRequest();
  for (const attached of ["Expected comma", '"first": 1', '"second": 2']) expect(text).toContain(attached);
  expect(text).not.toContain('"third"');
  expect(JSON.stringify(body)).toContain(image);
});

test("a message during a turn steers it, and Escape stops it", async ({ code, harness }) => {
  await harness.play(
    { say: "Starting on the old idea", pause: "steer" },
    { say: "Changing course now", pause: "never" },
  );
  await code.send("begin");
  await expect(code.log).toContainText("Starting");
  await code.send("use tabs instead");
  await expect(code.log.locator(".bubble.waiting")).toHaveText(/use tabs instead.*Joins at the next step/);
  await harness.release("steer");
  await expect(code.log).toContainText("Changing");
  await expect(code.log.locator(".bubble")).toHaveText([/begin/, /use tabs instead/]);
  expect((await harness.lastRequest()).text).toContain("use tabs instead");

  await code.composer.press("Escape");
  await expect(await code.turnEnded()).toContainText("Stopped after");
});

test("equal messages each wait for their own item", async ({ code, harness }) => {
  const message = "try again";
  await harness.play({ say: "Starting on it", pause: "steer" }, { say: "Both seen." });
  await code.send("begin");
  await expect(code.log).toContainText("Starting");
  for (const count of [1, 2]) {
    await code.send(message);
    await expect(code.log.locator(".bubble.waiting")).toHaveCount(count);
  }
  await harness.release("steer");
  await code.turnEnded();
  await expect(code.log.locator(".bubble")).toHaveText([/begin/, /try again/, /try again/]);
  await expect(code.log.locator(".bubble.waiting")).toHaveCount(0);
});
