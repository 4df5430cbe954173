// The review page's lines need no editor.

import { expect, test } from "@playwright/test";
import type * as agent from "../src/protocol/generated";
import { outlineOf } from "../src/review/outline";

function outline(before: string, after: string, ...hunks: Partial<agent.Hunk>[]) {
  const change: agent.FileChange = {
    ...{ environmentId: "local", uri: "file:///f", path: "f", kind: "update", added: 0, removed: 0, before, after },
    hunks: hunks.map((hunk, id) => ({ id, diff: "", oldStart: 1, oldLines: 0, newStart: 1, newLines: 0, ...hunk })),
  };
  return outlineOf({ turnId: "t", changes: [change] }).flatMap((file) => file.hunks);
}

test("close changes share no line, and the user's own lines are context", () => {
  const hunks = outline(
    "a\r\nmine\r\nb\r\ngone\r\nc\r\n",
    "A\r\nmine\r\nB\r\nb\r\nc\r\n",
    { oldLines: 1, newLines: 3, laterLines: [2] },
    { oldStart: 4, oldLines: 1, newStart: 5 },
  );
  expect(hunks.map(({ lines }) => lines.map(({ kind, number, text }) => `${kind} ${number ?? "-"} ${text}`))).toEqual([
    ["deletion - a", "insertion 1 A", "context 2 mine", "insertion 3 B", "context 4 b"],
    ["deletion - gone", "context 5 c"],
  ]);
});

test("a change of line ends says so", () => {
  expect(outline("a\n", "a\r\n", { oldLines: 1, newLines: 1 })[0]?.name).toBe("Line 1: only line ends differ");
});

test("a change is cut at 400 lines, and the page at 20,000", () => {
  const places = Array.from({ length: 51 }, (_, index) => ({ newStart: 401 * index + 1, newLines: 401 }));
  const hunks = outline("", "x\n".repeat(51 * 401), ...places);
  expect(hunks.slice(49).map(({ lines, cut }) => [lines.length, cut])).toEqual([
    [400, 1],
    [0, 401],
  ]);
});
