// What the review page shows of a review, and what it asks of the extension.

import { isMove, notesOn } from "../labels";
import type { ChangedFile, MachineFile } from "../panel/messages";
import type * as agent from "../protocol/generated";

export interface Line {
  kind: "context" | "insertion" | "deletion";
  /** Where it is in the file now. */
  number?: number;
  text: string;
}

export interface OutlinedHunk extends Pick<agent.Hunk, "id" | "state" | "edited" | "newStart"> {
  name: string;
  lines: Line[];
  /** How many more lines it has. */
  cut: number;
}

export interface OutlinedFile extends ChangedFile {
  notes: string;
  hunks: OutlinedHunk[];
}

export interface Outline {
  scope: agent.ReviewReadParams;
  /** As in "2 files". Those that are reverted whole do not count. */
  summary: string;
  remarks: string[];
  files: OutlinedFile[];
  environments: agent.Environment[];
}

export type ToReview =
  | { type: "outline"; outline: Outline }
  | { type: "next"; unit: "change" | "file" }
  | { type: "resolve"; state: agent.HunkState };

export type FromReview =
  | { type: "ready" }
  | { type: "typed"; key: string }
  | { type: "resolveHunk"; state: agent.HunkState; id: number }
  /** Without a file, it is for all. */
  | { type: "resolveAll"; state: agent.HunkState; file?: MachineFile }
  /** Without a line, it is for the diff editor. */
  | { type: "open"; file: MachineFile; line?: number };

const contextLines = 3;
/** The diff editor shows what is past these. */
const [hunkLines, pageLines] = [400, 20_000];

export function outlineOf({ changes }: agent.Review): OutlinedFile[] {
  let room = pageLines;
  return changes.map((change) => {
    const { environmentId, uri, path, added, removed } = change;
    const linesOf = lineReader(change);
    const hunks = change.hunks.map((hunk, index): OutlinedHunk => {
      const { diff: _diff, ...facts } = hunk;
      const all = linesOf(hunk, change.hunks[index + 1]);
      const lines = all.slice(0, Math.min(hunkLines, room));
      room -= lines.length;
      const name = isMove(change, hunk) ? "The move" : all.length > 0 ? `Line ${hunk.newStart}` : "The file";
      return {
        ...facts,
        name: looksAlike(all) ? `${name}: only line ends differ` : name,
        lines,
        cut: all.length - lines.length,
      };
    });
    return { environmentId, uri, path, added, removed, notes: notesOn(change), hunks };
  });
}

/** The function takes a file's hunks in order, and puts each among the lines that the file holds now. */
function lineReader(change: agent.FileChange): (hunk: agent.Hunk, next: agent.Hunk | undefined) => Line[] {
  const [before, after] = [linesIn(change.before), linesIn(change.after)];
  let shown = 0;
  const upTo = (last: number, kindOf: (number: number) => Line["kind"] = () => "context"): Line[] => {
    const first = shown + 1;
    shown = Math.max(shown, last);
    return after.slice(first - 1, last).map((text, at) => ({ kind: kindOf(first + at), number: first + at, text }));
  };
  return (hunk, next) => {
    const { oldStart, oldLines, newStart, newLines, laterLines } = hunk;
    if (change.binary || (hunk.state !== "reverted" && oldLines + newLines === 0)) return [];
    if (hunk.state === "reverted") return recordedLines(hunk).filter(({ kind }) => kind !== "context");
    if (before.length + after.length === 0) return recordedLines(hunk); // the sidecar leaves out very long texts
    const [end, later] = [newStart + newLines - 1, new Set(laterLines)];
    shown = Math.max(shown, newStart - 1 - contextLines);
    return [
      ...upTo(newStart - 1),
      ...before.slice(oldStart - 1, oldStart - 1 + oldLines).map((text): Line => ({ kind: "deletion", text })),
      ...upTo(end, (number) => (later.has(number) ? "context" : "insertion")),
      ...upTo(Math.min(end + contextLines, (next?.newStart ?? Infinity) - 1)),
    ];
  };
}

function looksAlike(lines: Line[]): boolean {
  const side = (of: Line["kind"]): string => lines.map(({ kind, text }) => (kind === of ? `${text}\n` : "")).join("");
  return side("deletion") !== "" && side("deletion") === side("insertion");
}

function recordedLines({ diff }: agent.Hunk): Line[] {
  const kinds: Record<string, Line["kind"]> = { "+": "insertion", "-": "deletion", " ": "context" };
  return linesIn(diff).flatMap((line) => {
    const kind = kinds[line.charAt(0)];
    return kind ? { kind, text: line.slice(1) } : [];
  });
}

function linesIn(text = ""): string[] {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

/** Says what no diff shows. */
export function remarksOn({ layout = [], gaps = [], unreached = [] }: agent.Review, ofOneFile = false): string[] {
  const others = [
    ...layout.map(({ path, environmentId, what }) => `${path} on ${environmentId}: ${what}.`),
    ...gaps.map(({ path, environmentId, reason }) => `${path} on ${environmentId} is not covered, because ${reason}.`),
  ];
  const down = unreached.map((id) => `${id} does not answer, so its files are shown as the agent left them.`);
  return [...down, ...(ofOneFile ? [] : others)];
}
