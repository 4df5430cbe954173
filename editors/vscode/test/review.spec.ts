import { expect, patch, test } from "./rig";

const middle = "-\n".repeat(4);
const lines = (...words: string[]) => words.map((word) => `${word}\n`).join(middle);
const shout = (name: string, ...words: string[]) =>
  `*** Update File: ${name}${words.map((word) => `\n@@\n-${word}\n+${word.toUpperCase()}`).join("")}`;

test("changes are kept and reverted in the real file, which follows typing and Ctrl+Z under auto save", async ({
  code,
  harness,
}) => {
  await code.configure({ "files.autoSave": "afterDelay", "files.autoSaveDelay": 50 });
  harness.write("local", "real.txt", lines("one", "two", "three"));
  const onDisk = () => harness.read("local", "real.txt");
  await code.openFile("real.txt");
  await harness.play(
    patch("local", shout("real.txt", "one", "two")),
    { say: "Edited." },
    patch("local", shout("real.txt", "three")),
    { say: "Edited." },
  );
  for (const turn of [1, 2]) {
    await code.send("shout");
    await code.turnEnded(turn);
  }
  await expect(code.lens("Keep")).toHaveCount(3);
  await code.editor.getByText("ONE", { exact: true }).click();
  await code.command("Agent: Keep Change at Cursor");
  await expect(code.lens("Keep")).toHaveCount(2);

  await code.editor.getByText("ONE", { exact: true }).click();
  await code.page.keyboard.press("End");
  await code.page.keyboard.type("\nmine");
  await code.command("Agent: Revert Change at Cursor");
  await expect(code.notice).toContainText("The cursor is not on one of the agent's changes");
  await expect.poll(onDisk).toBe(lines("ONE\nmine", "TWO", "THREE"));

  await code.editor.getByText("TWO", { exact: true }).click();
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("n");
  await expect.poll(onDisk).toBe(lines("ONE\nmine", "two", "THREE"));
  await expect(code.editor.locator(".view-lines")).not.toContainText("TWO");
  await expect(code.lens("Keep")).toHaveCount(1);
  await code.page.keyboard.press("Control+z");
  await expect(code.lens("Keep")).toHaveCount(2);
  await expect.poll(onDisk).toBe(lines("ONE\nmine", "TWO", "THREE"));

  await expect(async () => {
    await code.lens("Compare").click({ timeout: 1000 }); // a lens takes no click while it is being replaced
    await expect(code.tab).toContainText("(changed on local)", { timeout: 3000 });
  }).toPass();
  await code.editor.getByText("THREE", { exact: true }).click();
  await code.page.keyboard.press("End");
  await code.page.keyboard.type("!");
  // What the user has written is on both sides, so it shows as nobody's change.
  await expect(code.page.locator(".original-in-monaco-diff-editor .view-lines").first()).toContainText("THREE!");
  await expect(code.lens("Edited since")).toBeVisible();
  await code.button("Revert all").click();
  await expect(code.notice).toContainText("you have edited the same lines: 1 change");
  await expect.poll(onDisk).toBe(lines("ONE\nmine", "two", "THREE!"));
  await code.button("Keep all").click();
  await expect(code.lens("Keep")).toHaveCount(0);
  await expect(code.button("Keep all")).toBeHidden();
});

test("one review holds a turn's files on all machines, and counts only those that differ", async ({
  code,
  harness,
}) => {
  harness.write("devbox", "review.txt", lines("one", "two", "three"));
  await harness.play(
    patch("devbox", shout("review.txt", "one", "two", "three")),
    patch("local", "*** Add File: added.txt\n+new\n*** Add File: scratch.txt\n+gone again"),
    patch("local", "*** Delete File: scratch.txt"),
    { say: "Edited." },
  );
  await code.send("edit both");
  const end = await code.turnEnded();
  await code.button("Review 2 files", end).click();
  const all = code.page.locator(".multiDiffEditor");
  await expect(all.locator(".header .title")).toContainText([/review\.txt/, /added\.txt/]);
  await code.lens("Revert", all).nth(1).click();
  await expect.poll(() => harness.read("devbox", "review.txt")).toBe(lines("ONE", "two", "THREE"));
  await expect(code.lens("Reapply", all)).toBeVisible();
  await code.shoot("review");

  await code.closeEditors();
  await code.button(/^2 files changed/).click();
  await code.panel.locator(".undecided").getByTitle("review.txt", { exact: true }).click();
  await expect(code.lens("Compare")).toBeVisible();
  await code.lens("Keep").first().click();
  await expect(code.lens("Keep")).toHaveCount(1);
  await code.lens("Next file (1 more)").click();
  await expect(code.tab).toContainText("added.txt");

  await code.button("Review these changes").click();
  await expect(code.tab).toContainText("Undecided changes");
  await code.page.getByRole("button", { name: "Revert All Changes" }).click();
  await code.confirm("Revert All");
  await code.updateList();
  await expect(code.page.locator(".tab").filter({ hasText: "Undecided changes" })).toBeHidden();
  await expect(code.button("Review 1 file", end)).toBeVisible();
  expect(harness.read("devbox", "review.txt")).toBe(lines("ONE", "two", "three"));
  expect(harness.read("local", "added.txt")).toBeUndefined();
  await code.button("Review 1 file", end).click();
  await expect(code.tab).toContainText("review.txt (changed on devbox)");
  await code.button("Open the diff of added.txt", code.log).click();
  await code.lens("Reapply", code.page.locator(".monaco-diff-editor")).first().click();
  await expect.poll(() => harness.read("local", "added.txt")).toBe("new\n");
});

test("an open review offers to list the files that differ now, and never moves the focus unasked", async ({
  code,
  harness,
}) => {
  await code.configure({ "files.autoSave": "afterDelay", "files.autoSaveDelay": 50 });
  for (const name of ["a", "b", "c"]) harness.write("local", `list-${name}.txt`, `${name}\n`);
  const edit = (...names: string[]) => patch("local", names.map((name) => shout(`list-${name}.txt`, name)).join("\n"));
  const all = code.page.locator(".multiDiffEditor");
  const line = (text: string) => all.getByText(text, { exact: true }).filter({ visible: true });
  const listed = async (...names: string[]) => {
    await expect(code.tab).toContainText(`Changes of the thread (${names.length} file`);
    const titles = all.locator(".header .title.modified:visible .label-name");
    await expect
      .poll(async () => (await titles.allTextContents()).sort())
      .toEqual(names.map((name) => `list-${name}.txt`));
  };
  await harness.play(edit("a", "b"), { say: "Edited." }, edit("c"), { say: "Edited." });
  await code.send("two files");
  await code.turnEnded();
  await code.send("/diff");
  await listed("a", "b");

  await code.composer.click();
  await code.send("a third");
  await code.page.keyboard.type("typed meanwhile", { delay: 30 });
  await expect(code.lens(/Update the list: 3 files now/, all).first()).toBeVisible();
  await code.turnEnded(2);
  await expect(code.composer).toHaveValue("typed meanwhile");
  await expect(code.composer).toBeFocused();
  await code.composer.clear();
  await code.updateList();
  await listed("a", "b", "c");
  await expect(code.lens("Next file (2 more)", all).filter({ visible: true })).toHaveCount(3);

  // The list stays while the user works in it, since the next key would land in another file.
  const onDisk = () => ["a", "b", "c"].map((name) => harness.read("local", `list-${name}.txt`)).join("");
  await line("C").click();
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("n");
  await expect(code.lens(/Update the list: 2 files now/, all).first()).toBeVisible();
  await expect.poll(onDisk).toBe("A\nB\nc\n");
  await code.page.keyboard.press("Control+z");
  await expect(code.lens(/Update the list/, all)).toHaveCount(0);
  await expect.poll(onDisk).toBe("A\nB\nC\n");
  await code.page.keyboard.press("Control+y");
  await code.updateList();
  await listed("a", "b");

  await line("B").dblclick();
  await code.page.keyboard.type("b");
  await expect(code.lens(/Update the list: 1 file now/, all).first()).toBeVisible();
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("a");
  await code.page.keyboard.type("hello there friend", { delay: 40 });
  await expect(code.composer).toHaveValue("hello there friend");
  await code.composer.clear();
  await code.updateList();
  await listed("a");
  await expect(code.page.locator(".tab")).toHaveCount(1);
  await expect.poll(onDisk).toBe("A\nb\nc\n");
});
