// The rules for text, which need no window.

import { expect, test } from "@playwright/test";
import { duration, inputLabel } from "../src/labels";
import { StrayText } from "../src/panel/strayText";
import { oneLine, withoutLinks, withVisibleControls } from "../src/text";
import { fileTarget, mentionedFile, mentionedLines } from "../webview/links";
import { appendOutput, outputLimit } from "../webview/transcript";

const machines = ["local", "devbox"];

test("a link names a file, a line and a machine", () => {
  expect(fileTarget("a.go:12", machines)).toEqual({ path: "a.go", line: 12 });
  expect(fileTarget("a.go:12:3", machines)).toEqual({ path: "a.go", line: 12 });
  expect(fileTarget("my docs/a.md#L4-L9", machines)).toEqual({ path: "my docs/a.md", line: 4 });
  expect(fileTarget("file:///srv/a.go", machines)).toEqual({ path: "/srv/a.go" });
  expect(fileTarget("devbox:/srv/a.go:7", machines)).toEqual({ environmentId: "devbox", path: "/srv/a.go", line: 7 });
  for (const other of ["command:workbench.action.quit", "vscode://x/y", "unknown:a.go", "file://host/a.go", "#top"]) {
    expect(fileTarget(other, machines), other).toBeUndefined();
  }
});

test("code is a file only if it looks like nothing else", () => {
  const spans = [
    "main.go",
    "deploy/app.conf",
    "fmt.Println",
    "net/http",
    "go test ./a.go",
    "1.5",
    "a/b",
    ".go",
    "https://example.com/a.js",
  ];
  expect(spans.filter((span) => mentionedFile(span, machines))).toEqual(["main.go", "deploy/app.conf"]);
});

test("prose links a file only with its line", () => {
  const prose = "See prices.ts:2. Node.js at 12:30 on example.com:80 (devbox:a/b.c:3-4), or a.go#L7: done";
  const pieces = mentionedLines(prose, machines);
  expect(pieces.filter(({ file }) => file).map(({ text }) => text)).toEqual([
    "prices.ts:2",
    "devbox:a/b.c:3-4",
    "a.go#L7",
  ]);
  expect(pieces.map(({ text }) => text).join("")).toBe(prose);
});

test("output is the same however it is cut into deltas, and is bounded", () => {
  const output = "one\n10%\r50%\r100%\ntwo\rend";
  for (let cut = 0; cut <= output.length; cut++) {
    expect(appendOutput(appendOutput("", output.slice(0, cut)), output.slice(cut))).toBe("one\n100%\nend");
  }
  expect(appendOutput("x".repeat(outputLimit), "y")).toBe(`${"x".repeat(outputLimit - 1)}y`);
});

test("text for the workbench has no links or control characters", () => {
  expect(withoutLinks("[run](command:a) [b](https://c)")).not.toMatch(/\]\(/);
  expect(oneLine("a\n\x1b[2Jb\r\n")).toBe("a [2Jb");
});

test("a command shows the characters that would reorder or hide its text", () => {
  expect(withVisibleControls("ls \u202efdp.a\r\x1b\n\tcafé\r")).toBe("ls <U+202E>fdp.a<U+000D><U+001B>\n\tcafé\r");
});

test("labels", () => {
  expect([999, 1500, 59_990, 125_000].map(duration)).toEqual(["999 ms", "1.5 s", "1 min 0 s", "2 min 5 s"]);
  expect(
    inputLabel({ type: "selection", environmentId: "devbox", uri: "file:///a%20b/c%23.go", startLine: 2, endLine: 5 }),
  ).toBe("devbox:c#.go:2-5");
});

test("stray keys are found among the changes of others", () => {
  const change = (rangeOffset: number, rangeLength: number, text: string) => ({ rangeOffset, rangeLength, text });
  const stray = new StrayText("a\r\nold b\r\nc");
  stray.type(change(3, 3, "x"));
  stray.follow(change(0, 0, "top\r\n"));
  stray.type(change(9, 0, "\r\n()"));
  stray.follow(change(0, 18, "x\r\na\r\nx\r\n() b\r\nend")); // as when the file is read again
  expect(stray.spans).toEqual([{ start: 6, end: 11, was: "old" }]);
  expect(stray.typed([10])).toBe("x\n(");

  stray.follow(change(0, 18, "rewritten"));
  expect(stray.spans).toEqual([]);
  expect(stray.typed([0])).toBe("x\n()");
});
