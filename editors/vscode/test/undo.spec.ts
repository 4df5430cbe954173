import { expect, patch, run, test } from "./rig";

const edit = (name: string, from: string, to: string) =>
  patch("devbox", `*** Update File: ${name}\n@@\n-${from}\n+${to}`);

test("undo and redo stay in the transcript, and a conflict offers the earlier version", async ({ code, harness }) => {
  harness.write("devbox", "redo.txt", "one\n");
  await harness.play(edit("redo.txt", "one", "two"), { say: "Edited." });
  await code.send("edit");
  await code.turnEnded();

  await code.button("Undo this turn's changes").click();
  await expect(code.log.locator(".undo")).toContainText("redo.txt");
  expect(harness.read("devbox", "redo.txt")).toBe("one\n");
  await code.command("Agent: Redo Turn");
  await expect(code.log.locator(".undo")).toHaveCount(2);
  expect(harness.read("devbox", "redo.txt")).toBe("two\n");

  harness.write("devbox", "redo.txt", "mine\n");
  await code.button("Undo this turn's changes").click();
  await code.pick("redo.txt");
  expect(harness.read("devbox", "redo.txt")).toBe("mine\n");
  await code.picker.getByRole("button", { name: "OK" }).click();
  await expect(code.log.locator(".undo")).toHaveCount(4);
  expect(harness.read("devbox", "redo.txt")).toBe("one\n");

  await code.newThread();
  await code.restartAfresh();
  await code.button(/^edit/).first().click();
  await expect(code.log.locator(".undo")).toHaveCount(4);
  await expect(code.log.locator(".end")).toHaveCount(1);
});

test("a command's card names its files, which are reviewed and undone", async ({ code, harness }) => {
  harness.write("local", "notes.txt", "mine\n");
  harness.write("local", "tool.sh", "true\n");
  await harness.play(run("rm notes.txt; chmod 755 tool.sh; printf '\\0\\1' > blob.bin"), { say: "Done." });
  await code.send("tidy up");
  const end = await code.turnEnded();
  await expect(code.log.locator(".command .change .fold-head")).toHaveText([
    /blob\.bin new, binary/,
    /notes\.txt deleted/,
    /tool\.sh mode 644 → 755/,
  ]);

  await code.button("Review 3 files", end).click();
  await expect(code.review.locator(".path")).toHaveText([/new, binary/, /deleted/, /mode 644 → 755/]);
  await code.button("Undo this turn's changes").click();
  await expect(code.log.locator(".undo")).toContainText("notes.txt");
  expect(harness.read("local", "notes.txt")).toBe("mine\n");
  await expect(code.tab).toContainText("(0 files)");
});

test("the review of a command names what is not covered", async ({ code, harness }) => {
  await harness.play(run("head -c 70000000 /dev/zero > huge"), { say: "Done." });
  await code.send("make a large file");
  await code.button("Review", await code.turnEnded()).click();
  await expect(code.notice).toContainText("huge on local is not covered, because");
});

test("the whole thread is reviewed, and rewound to a message and its attachments", async ({ code, harness }) => {
  harness.write("devbox", "rewind.txt", "one\n");
  await harness.play(edit("rewind.txt", "one", "two"), { say: "Edited." });
  await code.send("first");
  await code.turnEnded();
  await code.openFile("README.md");
  await code.command("Agent: Add File to Agent");
  await expect(code.panel.locator(".dock .chip")).toContainText("README.md");
  await harness.play(edit("rewind.txt", "two", "three"), { say: "Edited." });
  await code.send("second");
  await code.turnEnded(2);

  await code.command("Agent: Review the Whole Thread");
  await expect(code.reviewed("rewind.txt").locator(".diff code")).toHaveText(["one", "three"]);

  await code
    .button(/^Edit and resend/)
    .last()
    .click();
  await code.confirm("Rewind");
  await expect(code.composer).toHaveValue("second");
  await expect(code.panel.locator(".dock .chip")).toContainText("README.md");
  await expect(code.log.locator(".userMessage")).toHaveText([/first/]);
  expect(harness.read("devbox", "rewind.txt")).toBe("two\n");
  await expect(code.composer).toBeFocused();

  await harness.play({ say: "A second thought." });
  await code.button("Answer again").click();
  await code.confirm("Rewind");
  await expect(code.log.locator(".agentMessage")).toHaveText(["A second thought."]);
  await expect(code.log.locator(".userMessage")).toHaveText([/first/]);
  expect(harness.read("devbox", "rewind.txt")).toBe("one\n");
});
