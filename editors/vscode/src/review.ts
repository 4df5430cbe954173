// The agent's changes in the diff editor, with a verdict for each hunk.

import * as vscode from "vscode";
import { section } from "./config";
import type { Ctx } from "./ctx";
import { sameFile, showDiff, sourceOf, type Source } from "./documents";
import { count, isMove, traitsOf } from "./labels";
import type { MachineFile } from "./panel/messages";
import { pick, row } from "./pickers/pick";
import type * as agent from "./protocol/generated";

type ReviewSource = Extract<Source, { kind: "review" }>;

/** The hunks that a lens decides on. */
export type HunkSet = Omit<agent.ReviewResolveParams, "state">;

/** Opens one file of a review, asking which if there are several or if something is not covered. */
export async function openReview(ctx: Ctx, turn: agent.ReviewReadParams, file?: MachineFile): Promise<void> {
  const review = await ctx.sidecar.request("agent/review/read", turn);
  const { turnId, changes } = review;
  const candidates = file ? changes.filter((change) => sameFile(change, file)) : changes;
  const remarks = file ? [] : remarksOn(review);
  if (candidates.length + remarks.length === 0) throw new Error("There are no changes to review.");
  const isOnlyRow = candidates.length === 1 && remarks.length === 0;
  const change = isOnlyRow ? candidates[0] : await pickChange(candidates, remarks);
  if (!change) return;
  const { environmentId, uri } = change;
  ctx.documents.refresh((source) => source.kind === "review" && source.turnId === turnId);
  await showDiff(
    change,
    (side) => ({ kind: "review", threadId: turn.threadId, turnId, environmentId, uri, side }),
    "changed",
  );
}

type Remark = Record<"label" | "description" | "detail", string>;

/** The rows that open no diff: changes of folders, moves, and what is not covered. */
function remarksOn({ layout = [], gaps = [] }: agent.Review): Remark[] {
  const remark = (icon: string, { path, environmentId }: agent.Gap | agent.LayoutChange, detail: string): Remark => ({
    label: `$(${icon}) ${row(path)}`,
    description: row(environmentId),
    detail: row(detail),
  });
  return [
    ...layout.map((change) => remark("folder", change, change.what)),
    ...gaps.map((gap) => remark("warning", gap, `Not covered, because ${gap.reason}`)),
  ];
}

async function pickChange(changes: agent.FileChange[], remarks: Remark[]): Promise<agent.FileChange | undefined> {
  const icons = { add: "diff-added", update: "diff-modified", delete: "diff-removed" };
  const files = changes.map((change) => ({
    label: `$(${icons[change.kind]}) ${row(change.path)}`,
    description: [
      row(change.environmentId),
      !change.binary && `+${change.added} −${change.removed}`,
      ...traitsOf(change),
    ]
      .filter(Boolean)
      .join("  "),
    value: change,
  }));
  return (await pick("Review changes", [...files, ...remarks]))?.value;
}

/** The review of a whole thread has no turn. */
function reviewOf({ threadId, turnId }: ReviewSource): agent.ReviewReadParams {
  return turnId ? { threadId, turnId } : { threadId, wholeThread: true };
}

export async function readChange(
  ctx: Ctx,
  source: ReviewSource,
): Promise<{ change: agent.FileChange | undefined; files: number }> {
  const { changes } = await ctx.sidecar.request("agent/review/read", reviewOf(source));
  return { change: changes.find((change) => sameFile(change, source)), files: changes.length };
}

/** Keeps or reverts the given hunks, or else the one nearest the cursor. */
export async function resolveHunks(ctx: Ctx, state: agent.HunkState, given?: HunkSet): Promise<void> {
  const set = given ?? (await hunkAtCursor(ctx));
  await ctx.sidecar.request("agent/review/resolve", { ...set, state });
  ctx.documents.refresh((source) => source.kind === "review");
}

async function hunkAtCursor(ctx: Ctx): Promise<HunkSet> {
  const editor = vscode.window.activeTextEditor;
  const source = editor && sourceOf(editor.document.uri);
  if (editor && source?.kind === "review") {
    if (!source.turnId) throw new Error("Changes are kept and reverted in the review of their own turn.");
    const line = editor.selection.active.line + 1;
    const distance = (hunk: agent.Hunk): number => {
      const [start, length] = source.side === "after" ? [hunk.newStart, hunk.newLines] : [hunk.oldStart, hunk.oldLines];
      return Math.max(start - line, line - (start + length - 1), 0);
    };
    const nearest = (await readChange(ctx, source)).change?.hunks.toSorted((a, b) => distance(a) - distance(b))[0];
    if (nearest) return { threadId: source.threadId, turnId: source.turnId, hunks: [nearest.id] };
  }
  throw new Error("Put the cursor on a change in a review first.");
}

export class ReviewLenses implements vscode.CodeLensProvider {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.changed.event;

  constructor(private readonly ctx: Ctx) {
    ctx.documents.onDidChange(() => this.changed.fire());
  }

  async provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const source = sourceOf(document.uri);
    if (source?.kind !== "review" || source.side !== "after" || !this.ctx.sidecar.isRunning) return [];
    const { change, files } = await readChange(this.ctx, source);
    const hunks = source.turnId ? (change?.hunks ?? []) : [];
    const turn = { threadId: source.threadId, turnId: source.turnId };

    const lenses: vscode.CodeLens[] = [];
    const add = (line: number, title: string, command = "", argument?: object): void => {
      const range = document.validateRange(new vscode.Range(Math.max(line - 1, 0), 0, Math.max(line - 1, 0), 0));
      lenses.push(
        new vscode.CodeLens(range, { title, command: command && `${section}.${command}`, arguments: [argument] }),
      );
    };
    for (const hunk of hunks) {
      const { id, newStart, state } = hunk;
      const what = change && isMove(change, hunk) ? " the move" : "";
      const set: HunkSet = { ...turn, hunks: [id] };
      if (state === "reverted") {
        add(newStart, `Reverted${what}`);
        add(newStart, "$(redo) Reapply", "keepHunk", set);
        continue;
      }
      if (state === "kept") add(newStart, `Kept${what}`);
      else add(newStart, `$(check) Keep${what}`, "keepHunk", set);
      add(newStart, `$(discard) Revert${what}`, "revertHunk", set);
    }
    const undecided: HunkSet = { ...turn, hunks: hunks.filter((hunk) => !hunk.state).map((hunk) => hunk.id) };
    const top = hunks[0]?.newStart ?? 1;
    if (undecided.hunks.length > 1) {
      add(top, "Keep all", "keepHunk", undecided);
      add(top, "Revert all", "revertHunk", undecided);
    }
    for (const trait of change ? traitsOf(change) : []) add(top, trait);
    if (files > 1 && source.turnId) add(top, `${count(files, "file")} in this turn…`, "review", turn);
    else if (files > 1) add(top, `${count(files, "file")} in this thread…`, "reviewThread");
    return lenses;
  }
}
