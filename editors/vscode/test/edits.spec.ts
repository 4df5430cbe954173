import { readFileSync, writeFileSync } from "node:fs";
import { expect, patch, run, test } from "./rig";

const middle = "-\n".repeat(8);

test("an unsaved buffer is read and edited, and is not saved", async ({ code, harness }) => {
  const saved = `\ufefffirst\n${middle}😀 last\n`.replaceAll("\n", "\r\n");
  harness.write("local", "unsaved.txt", saved);
  await code.openFile("unsaved.txt");
  await code.page.keyboard.type("my ");
  // The new sidecar first hears of the buffer when it is already dirty.
  await code.restartAfresh();
  await harness.play(
    { tool: "read_file", arguments: { path: "unsaved.txt" } },
    patch("local", "*** Update File: unsaved.txt\n@@\n-😀 last\n+😀 final"),
    { say: "Edited." },
  );
  await code.send("edit the end");
  await code.turnEnded();

  expect((await harness.lastRequest()).results[0]).toContain("my first");
  await expect(code.editor).toContainText("final");
  expect(harness.read("local", "unsaved.txt")).toBe(saved);
  await code.command("File: Save");
  await expect
    .poll(() => harness.read("local", "unsaved.txt"))
    .toBe(saved.replace("first", "my first").replace("last", "final"));
});

test("ui/stale-view: a clean, unfocused buffer follows the disk, and its new problems reach the model", async ({
  code,
  harness,
}) => {
  harness.write("local", "clean.json", '{ "a": 1 }\n');
  await code.openFile("clean.json");
  await harness.play(
    run(`echo '{ "b": 2 }' > clean.json`),
    {
      ...patch("local", '*** Update File: clean.json\n@@\n-{ "b": 2 }\n+{ "b": 2 "c": 3 }'),
      hold: "reloaded",
      calls: [run("true", { sandbox_permissions: "require_escalated", justification: "It keeps the step open" })],
    },
    { say: "Edited." },
  );
  await code.send("rewrite it");
  await expect(code.editor).toContainText('"b"');
  await harness.release("reloaded");
  await expect(code.editor).toContainText('"c"');
  await expect(code.editor.locator(".squiggly-error")).toBeVisible();
  await code.button("Allow").click();
  await code.turnEnded();
  await expect(code.tab).not.toHaveClass(/dirty/);
  expect(harness.read("local", "clean.json")).toBe('{ "b": 2 "c": 3 }\n');
  expect((await harness.lastRequest()).text).toContain("Expected comma");
});

// VS Code itself overwrites a newer file of the same size, and refuses to save over one of another size.
for (const [size, word] of Object.entries({ same: "LAST", another: "the end" })) {
  test(`with auto save, a keystroke just after an edit to ${size} size loses neither`, async ({ code, harness }) => {
    const name = `race-${size}.txt`;
    await code.configure({ "files.autoSave": "afterDelay", "files.autoSaveDelay": 50 });
    harness.write("local", name, `first\n${middle}last\n`);
    await code.openFile(name);
    await code.catchUp();
    await harness.play(
      { ...patch("local", `*** Update File: ${name}\n@@\n-last\n+${word}`), hold: name },
      { say: "Edited." },
    );
    await code.send("edit the end");
    await code.editor.getByText("first").click();
    await code.page.keyboard.press("Home");
    await harness.release(name);
    await expect.poll(() => harness.read("local", name), { intervals: [1] }).toContain(word);
    await code.page.keyboard.type("my ");

    await expect.poll(() => harness.read("local", name)).toBe(`my first\n${middle}${word}\n`);
    await expect(code.editor).toContainText(word);
    await expect(code.tab).not.toHaveClass(/dirty/);
    await code.turnEnded();
  });
}

test("a command's change under unsaved text is merged, and saved without a conflict", async ({ code, harness }) => {
  harness.write("local", "under.txt", `first\n${middle}last\n`);
  await code.openFile("under.txt");
  await code.catchUp();
  await code.editor.getByText("first").click();
  await code.page.keyboard.press("Home");
  await code.page.keyboard.type("my ");
  await harness.play(run("sed -i 's/last/the end/' under.txt"), { say: "Done." });
  await code.send("change the end");
  await code.turnEnded();

  await expect(code.editor).toContainText("the end");
  expect(harness.read("local", "under.txt")).toBe(`first\n${middle}the end\n`);
  await code.command("File: Save");
  await expect.poll(() => harness.read("local", "under.txt")).toBe(`my first\n${middle}the end\n`);
  await expect(code.tab).not.toHaveClass(/dirty/);
});

test("the problems of a closed, a new and a background file reach the model", async ({ code, harness }) => {
  harness.write("local", "behind.json", "[1]\n");
  harness.write("local", "closed.ts", "export const old: string = 0;\nexport const n: number = 1;\n");
  writeFileSync(harness.path("local", "latin.css"), Buffer.from("/* caf\xe9 */\na { top: 0 }\n", "latin1"));
  await code.openFile("behind.json");
  await code.tab.dblclick(); // or the next file takes its tab
  await code.openFile("README.md");
  const edits = [
    "*** Update File: behind.json\n-[1]\n+[1 2]",
    "*** Update File: closed.ts\n-export const n: number = 1;\n+export const n: number = true;",
    "*** Update File: latin.css\n-a { top: 0 }\n+a { top: 1px }",
    '*** Add File: fresh.json\n+{ "a" 1 }',
  ];
  // The approval keeps the step open for as long as a busy machine's language servers need.
  const held = run("true", { sandbox_permissions: "require_escalated", justification: "It keeps the step open" });
  await harness.play({ ...patch("local", edits.join("\n")), calls: [held] }, { say: "Edited." });
  await code.send("break them");
  for (const name of ["behind.json", "closed.ts", "fresh.json"])
    await expect(code.page.locator(".tab .tab-label").filter({ hasText: name })).toHaveClass(
      /monaco-decoration-itemColor/,
    );
  await expect(code.page.locator('[id="status.problems"]')).toHaveAttribute("aria-label", /Errors: 4/);
  await code.button("Allow").click();
  await code.turnEnded();

  const { text } = await harness.lastRequest();
  for (const problem of [/behind\.json:1: error/, /closed\.ts:2: error: Type 'boolean'/, /fresh\.json:1: error/])
    expect(text).toMatch(problem);
  expect(readFileSync(harness.path("local", "latin.css"), "latin1")).toBe("/* caf\xe9 */\na { top: 1px }\n");
  await expect(code.page.locator(".tabs-container .tab")).toHaveText([/behind\.json/, /README\.md/]);
  await expect(code.tab).toContainText("README.md");
});
