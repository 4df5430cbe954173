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
  await expect(code.review.locator(".path")).toContainText([/review\.txt/, /added\.txt new/]);
  await code.button("Revert", code.reviewed("review.txt on devbox")).nth(1).click();
  await expect.poll(() => harness.read("devbox", "review.txt")).toBe(lines("ONE", "two", "THREE"));
  await expect(code.button("Reapply", code.reviewed("review.txt"))).toBeVisible();
  for (const name of ["added.txt", "review.txt"]) {
    await code.review.getByRole("button", { name: "Next file" }).click();
    await expect(code.reviewed(name)).toBeFocused();
  }
  await code.shoot("review");
  await code.command("Agent: Go to Next Change");
  await expect(code.reviewed("review.txt").locator(".hunk").first()).toBeFocused();
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("y");
  await expect(code.reviewed("review.txt").locator(".hunk.kept")).toContainText("ONE");
  await expect(code.composer).toHaveValue("");

  await code.closeEditors();
  await code.button(/^2 files changed/).click();
  await code.panel.locator(".undecided").getByTitle("review.txt", { exact: true }).click();
  await expect(code.lens("Compare")).toBeVisible();
  await expect(code.lens("Keep")).toHaveCount(1);
  await code.editor.getByText("THREE").click();
  await code.page.keyboard.press("End");
  await code.page.keyboard.type("!");
  await code.button("Revert review.txt").click();
  await expect(code.notice).toContainText("Save review.txt first");
  await code.command("File: Revert File");
  await code.lens("Next file (1 more)").click();
  await expect(code.tab).toContainText("added.txt");

  await code.button("Review these changes").click();
  await expect(code.tab).toContainText("Undecided changes");
  await code.review.getByRole("button", { name: "Revert all" }).click();
  await code.confirm("Revert All");
  await expect(code.tab).toContainText("Undecided changes (0 files)");
  await expect(code.button("Review 1 file", end)).toBeVisible();
  expect(harness.read("devbox", "review.txt")).toBe(lines("ONE", "two", "three"));
  expect(harness.read("local", "added.txt")).toBeUndefined();
  await code.button("Review 1 file", end).click();
  await expect(code.tab).toContainText("review.txt (changed on devbox)");
  await code.button("Open the diff of added.txt", code.log).click();
  await code.lens("Reapply", code.page.locator(".monaco-diff-editor")).first().click();
  await expect.poll(() => harness.read("local", "added.txt")).toBe("new\n");
});

test("the cursor stays in a remote file's diff while the agent changes other lines", async ({ code, harness }) => {
  await code.configure({ "files.autoSave": "afterDelay" });
  harness.write("devbox", "raced.txt", lines("red", "green"));
  await harness.play(
    patch("devbox", shout("raced.txt", "red")),
    { say: "Edited." },
    { ...patch("devbox", shout("raced.txt", "green")), hold: "race" },
    { say: "Edited." },
  );
  await code.send("one file");
  await code.button("Review 1 file", await code.turnEnded()).click();
  await code.page.keyboard.type("typed as it opens", { delay: 20 });
  await expect(code.editor).toContainText("RED");
  await expect(code.composer).toHaveValue("typed as it opens");
  await code.send("one more");
  await code.editor.getByText("RED", { exact: true }).click();
  await code.page.keyboard.press("End");
  await code.page.keyboard.type("\nmy");
  await harness.release("race");
  await expect(code.editor).toContainText("GREEN");
  await code.page.keyboard.type(" words");
  await expect.poll(() => harness.read("devbox", "raced.txt")).toBe(lines("RED\nmy words", "GREEN"));
  await code.turnEnded(2);
});

test("an open review follows later edits, typing and Ctrl+Z, and never takes the keyboard", async ({
  code,
  harness,
}) => {
  await code.configure({ "files.autoSave": "afterDelay", "files.autoSaveDelay": 50 });
  const names = ["a", "b", "c"];
  for (const name of names) harness.write("local", `list-${name}.html`, `<b>above</b>\n${name}\n`);
  const edit = (...some: string[]) => patch("local", some.map((name) => shout(`list-${name}.html`, name)).join("\n"));
  const onDisk = () => names.map((name) => harness.read("local", `list-${name}.html`)?.split("\n")[1]).join("");
  const reviewTab = code.page.locator(".tab").filter({ hasText: "Changes of the thread" });
  await harness.play(edit("a", "b"), { say: "Edited." }, edit("c"), { say: "Edited." });
  await code.send("two files");
  await code.turnEnded();
  await code.send("/diff");
  await code.page.keyboard.type("typed as it opens", { delay: 40 });
  await expect(reviewTab).toContainText("(2 files)");
  await expect(code.reviewed("list-a").locator(".diff code")).toHaveText(["<b>above</b>", "a", "A"]);
  await expect(code.composer).toHaveValue("typed as it opens");

  await code.send("a third");
  await code.page.keyboard.type("typed meanwhile", { delay: 30 });
  await expect(reviewTab).toContainText("(3 files)");
  await expect(code.reviewed("list-c")).toBeVisible();
  await code.turnEnded(2);
  await expect(code.composer).toHaveValue("typed meanwhile");
  await expect(code.composer).toBeFocused();
  await code.composer.clear();

  await code.reviewed("list-c").locator(".insertion").dblclick();
  await expect(code.lens("Keep")).toBeVisible();
  await expect(code.editor).toContainClass("focused");
  await code.page.keyboard.press("Control+k");
  await code.page.keyboard.press("n");
  await expect(reviewTab).toContainText("(2 files)");
  await expect(code.editor.locator(".view-lines")).not.toContainText("C");
  await code.page.keyboard.press("Control+z");
  await expect(reviewTab).toContainText("(3 files)");
  await code.page.keyboard.press("Control+Home");
  await code.page.keyboard.type("my ");
  await reviewTab.click();
  await expect(code.reviewed("list-c").locator(".context code")).toHaveText(["my <b>above</b>"]);

  await code.button("Revert list-a.html", code.reviewed("list-a")).click();
  await expect.poll(onDisk).toBe("aBC");
  await expect(code.reviewed("list-a")).toBeHidden();
  await code.review.getByRole("button", { name: "Keep all" }).click();
  await expect(code.review.locator(".hunk.kept")).toHaveCount(2);
  await code.page.keyboard.type("and then on", { delay: 80 });
  await expect(code.composer).toHaveValue("and then on");
  await expect(code.panel.locator(".undecided")).toBeHidden();

  await harness.play(patch("local", "*** Update File: list-b.html\n-B\n+later"), { say: "Edited." });
  await code.send("the same line again");
  await code.turnEnded(3);
  await expect(code.reviewed("list-b")).toContainText("later");
  await code.review.getByRole("button", { name: "Revert all" }).click();
  await expect.poll(onDisk).toBe("aBC");
  await code.newThread();
  await expect(reviewTab).toBeHidden();
});
