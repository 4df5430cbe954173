import { statSync } from "node:fs";
import { expect, patch, test } from "./rig";
import { whileStopped } from "./rig/codeServer";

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
  for (const key of ["Control+Home", ...Array<string>(16).fill("ArrowRight"), "Backspace"])
    await code.composer.press(key);
  await expect(options).toHaveText([/@src\/cart\.js/]);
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

test("a message during a turn steers it or is taken back, Escape stops it, and Up recalls it", async ({
  code,
  harness,
}) => {
  await harness.play(
    { say: "Starting on the old idea", pause: "steer" },
    { say: "Changing course now", pause: "never" },
  );
  await code.send("begin");
  await expect(code.log).toContainText("Starting");
  await code.send("use tabs instead");
  await expect(code.log.locator(".bubble.waiting")).toHaveText(/use tabs instead.*Joins at the next step/);
  await code.send("never mind");
  await expect(code.log.locator(".bubble.waiting")).toHaveCount(2);
  await code.button("Take this message back").last().click();
  await expect(code.composer).toHaveValue("never mind");
  await harness.release("steer");
  await expect(code.log).toContainText("Changing");
  await expect(code.log.locator(".bubble")).toHaveText([/begin/, /use tabs instead/]);
  expect((await harness.lastRequest()).text).toContain("use tabs instead");

  expect((await harness.lastRequest()).text).not.toContain("never mind");

  await code.button("Steer").click();
  await code.page.keyboard.press("Escape");
  await expect(await code.turnEnded()).toContainText("Stopped after");
  await expect(code.button("Retry")).toBeVisible();

  for (const [key, recalled] of [
    ["ArrowUp", "never mind"],
    ["ArrowUp", "use tabs instead"],
    ["ArrowDown", "never mind"],
    ["ArrowDown", ""],
  ] as const) {
    await code.page.keyboard.press(key);
    await expect(code.composer).toHaveValue(recalled);
  }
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

test("what is typed right after a picker goes to the composer, and none of it into the file", async ({
  code,
  harness,
  server,
}) => {
  await code.configure({
    "files.autoSave": "afterDelay",
    "files.autoSaveDelay": 50,
    "workbench.quickOpen.closeOnFocusLost": true,
  });
  harness.write("local", "source.txt", "untouched\n");
  await harness.play({ say: "Noted." });
  await code.send("an earlier thread");
  await code.turnEnded();
  await code.newThread();
  await code.openFile("source.txt");

  let typed = "";
  const pickers = [
    [/^Model:/, "Enter"],
    [/^Mode:/, "Escape"],
    [/^Permissions:/, "Enter"],
    [/^Environments:/, "Escape"],
  ] as const;
  for (const [index, [pill, key]] of pickers.entries()) {
    await code.editor.click();
    await code.button(pill).click();
    await expect(code.picker.locator(".monaco-list-row").first()).toBeVisible();
    await expect(code.picker.getByRole("textbox")).toBeFocused();
    await code.page.keyboard.press(key);
    await code.page.keyboard.type(`words ${index} `, { delay: 10 });
    await expect(code.composer).toHaveValue((typed += `words ${index} `));
  }
  await code.composer.clear();
  await code.editor.click();
  await code.command("Agent: Threads…");
  await expect(code.row("an earlier thread")).toBeVisible();
  await code.page.keyboard.type("an earlier thread");
  await expect(code.row("an earlier thread")).toContainClass("focused");
  await code.page.keyboard.press("Enter");
  await code.page.keyboard.type("for that one", { delay: 10 });
  await expect(code.log).toContainText("Noted.");
  await expect(code.composer).toHaveValue("for that one");

  // A sidecar that stands still is slow to start a thread. The keyboard must not wait for it.
  for (const expected of ["ahead ", "ahead ahead "]) {
    await code.editor.click();
    await expect(code.composer).not.toBeFocused();
    await code.switchThread(() =>
      whileStopped(server.sidecars(), async () => {
        await code.newThreadButton.click();
        await expect(code.composer).toBeFocused();
        await code.page.keyboard.type("ahead ");
      }),
    );
    await expect(code.composer).toHaveValue(expected);
  }
  await code.button(/^an earlier thread/).click();
  await expect(code.composer).toHaveValue("for that one");
  await code.send("/clear");
  await code.page.keyboard.type("no key is dropped on the way", { delay: 10 });
  await expect(code.composer).toHaveValue("ahead ahead no key is dropped on the way");
  await code.composer.clear();
  await expect(code.editor.locator(".view-lines")).toHaveText("untouched");
  expect(harness.read("local", "source.txt")).toBe("untouched\n");
});

test("keys that outrun the extension reach the composer, and leave the file as it was", async ({
  code,
  harness,
  server,
}) => {
  const { keyboard } = code.page;
  await code.configure({ "files.autoSave": "afterDelay", "files.autoSaveDelay": 50 });
  harness.write("local", "outrun.txt", "first untouched\n");
  await harness.play({ say: "Noted." }, { say: "Noted again." });
  await code.send("a thread to leave");
  await code.turnEnded();
  await code.composer.fill("its draft");
  await code.openFile("outrun.txt");
  const lines = code.editor.locator(".view-lines");

  // The status bar and the key move the focus by themselves, to a panel that is shown or hidden.
  const chord = () => keyboard.press("Control+k").then(() => keyboard.press("a"));
  for (const [open, words, hidden] of [
    [() => code.status.click(), ",", false],
    [chord, " one", false],
    [chord, " two", true],
  ] as const) {
    if (hidden) await code.icon.click();
    await code.editor.click();
    await server.whileExtensionStalls(async () => {
      await open();
      await keyboard.type(words);
      await expect(code.composer).toHaveValue(new RegExp(`${words}$`));
      await expect(lines).toHaveText("first untouched");
    });
  }
  await expect(code.composer).toHaveValue("its draft, one two");

  // After a dialog, VS Code returns the focus to a frame round the page.
  await code.button("Answer again").click();
  await expect(code.page.getByRole("dialog")).toBeVisible();
  await server.whileExtensionStalls(async () => {
    await code.confirm("Rewind");
    await keyboard.type(" three");
  });
  await expect(code.log).toContainText("Noted again.");
  await code.turnEnded();
  await expect(code.composer).toHaveValue("its draft, one two three");

  // A button cannot move it, so these keys land in the file first, over its selection.
  await lines.getByText("first").dblclick({ position: { x: 5, y: 5 } });
  await code.switchThread(async () => {
    await server.whileExtensionStalls(async () => {
      await code.newThreadButton.click();
      await keyboard.type("fix (all");
      await expect(lines).toContainText(/fix.\(all/);
    });
    await keyboard.type(" of it) now");
  });
  await expect(code.composer).toHaveValue("fix (all of it) now");
  await expect(lines).toHaveText("first untouched");
  const onDisk = () => harness.read("local", "outrun.txt");
  await expect.poll(onDisk).toBe("first untouched\n");
  await code.composer.clear();

  const outrun = async (type: () => Promise<void>, message: string, left: RegExp) => {
    await server.whileExtensionStalls(async () => {
      await code.command("Agent: Open Panel");
      await type();
    });
    await expect(code.composer).toHaveValue(message);
    await expect(lines).toHaveText(left);
    await code.composer.clear();
  };

  await test.step("with several cursors, the file ends up clean and is not saved", async () => {
    await code.configure({});
    harness.write("local", "outrun.txt", "top\n-\none\n  one\n");
    await lines.getByText("top").click();
    for (const key of ["ArrowDown", "ArrowDown", "Control+Shift+l"]) await keyboard.press(key);
    const type = async () => {
      await keyboard.type("boths");
      await keyboard.press("Backspace");
      await keyboard.type(" [");
      await expect(lines).toHaveText(/both.\[.*both.\[/);
    };
    const written = statSync(harness.path("local", "outrun.txt")).mtimeMs;
    await outrun(type, "both [", /^top-one\s+one$/);
    await expect(code.tab).not.toHaveClass(/dirty/);
    expect(statSync(harness.path("local", "outrun.txt")).mtimeMs).toBe(written);
  });

  await test.step("what else changes meanwhile stays, and auto save leaves no paste on disk", async () => {
    await code.configure({ "files.autoSave": "onFocusChange" });
    await code.page.evaluate(() => navigator.clipboard.writeText("pasted"));
    await lines.getByText("top").click();
    const type = async () => {
      harness.write("local", "outrun.txt", "top\n-\none\nlast\n");
      await expect(lines).toContainText("last");
      await keyboard.press("Control+v");
      await expect(lines).toContainText("pasted");
    };
    await outrun(type, "pasted", /^top-onelast$/);
    await expect(code.tab).not.toHaveClass(/dirty/);
    await expect.poll(onDisk).toBe("top\n-\none\nlast\n");
  });

  await test.step("unsaved work and the agent's patch stay, unsaved", async () => {
    await code.configure({});
    await harness.play(
      { ...patch("local", "*** Update File: outrun.txt\n-last\n+LAST"), hold: "race" },
      { say: "Done." },
    );
    await code.send("shout");
    await lines.getByText("top").click();
    await keyboard.press("End");
    await keyboard.type("mine");
    await expect(code.tab).toHaveClass(/dirty/);
    await outrun(() => keyboard.type("racing").then(() => harness.release("race")), "racing", /^topmine-onelast$/i);
    await code.turnEnded();
    // A patch that the keys overtake is refused, and the model is told so.
    const refused = (await harness.lastRequest()).results.at(-1)?.includes("changed since it was read");
    await expect(lines).toHaveText(refused ? "topmine-onelast" : "topmine-oneLAST");
    await expect(code.tab).toHaveClass(/dirty/);
    expect(onDisk()).not.toMatch(/mine|racing/);
    await code.command("File: Revert File");
  });
});

test("the model knows the open tabs and the cursor, and gets attached files, folders and pastes", async ({
  code,
  harness,
}) => {
  await code.openFile("README.md");
  await code.tab.dblclick();
  await code.openFile("cart.js");
  await code.editor.getByText("reduce").click();
  await code.button(/^Attach/).click();
  await code.pick("README.md");
  await expect(code.button("Remove README.md")).toBeVisible();
  await code.page.evaluate(() => navigator.clipboard.writeText("a line of the log\n".repeat(50)));
  await code.composer.press("Control+v");
  await expect(code.button("Remove Pasted text, 50 lines")).toBeVisible();
  await code.composer.pressSequentially("@nothing.md in @src");
  await expect(code.panel.getByRole("option").first()).toHaveText(/^@src\/\s*local/);
  await code.composer.press("Enter");
  await code.composer.pressSequentially("@README.md");
  await expect(code.panel.getByRole("option")).toHaveText([/README/]);
  for (let step = 0; step < 5; step++) await code.composer.press("ArrowLeft");
  await harness.play({ say: "Seen." });
  await code.composer.press("Enter");
  await code.turnEnded();

  await expect(code.log.locator(".words")).toHaveText("@nothing.md in @src/ @README.md");
  await expect(code.notice).toContainText("Nothing was attached for @nothing.md");
  const { text } = await harness.lastRequest();
  expect(text).toMatch(/<editor_open_files>[^<]*README\.md.*<editor_active_file>[^<]*src\/cart\.js[^<]*line 2/s);
  for (const attached of ["# Checkout", "[a directory]\ncart.js", "a line of the log"])
    expect(text).toContain(attached);
});

test("no command goes to the model, and notices share one banner", async ({ code, harness }) => {
  await harness.play({ say: "It is." });
  await code.send("/tmp is full");
  await code.turnEnded();
  await code.send("/help");
  await expect(code.notice).toContainText("/model [NAME]");
  await code.send("/none-such2");
  await expect(code.composer).toHaveValue("/none-such2");
  await expect(code.panel.locator(".banners .banner")).toHaveText([/There is no command \/none-such2.*1 more/]);
  await expect(code.log.locator(".bubble")).toHaveCount(1);

  await code.composer.clear();
  await code.page.keyboard.type("/clear\nfor the new one");
  await expect(code.log).toBeHidden();
  await expect(code.composer).toHaveValue("for the new one");
  await expect(code.notice).toBeHidden();
  await code.composer.clear();
});
