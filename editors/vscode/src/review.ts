// A turn's changes in the diff editor, with a verdict for each hunk.

import * as vscode from "vscode";
import { section } from "./config";
import type { Ctx } from "./ctx";
import { sameFile, showDiff, sourceOf, type Source } from "./documents";
import { count, isMove } from "./labels";
import type { MachineFile } from "./panel/messages";
import type * as agent from "./protocol/generated";
import { oneLine, withoutIcons } from "./text";

type ReviewSource = Extract<Source, { kind: "review" }>;

/** The hunks that a lens decides on. */
export type HunkSet = Omit<agent.ReviewResolveParams, "state">;

/** Opens one file of a turn's review, asking which if there are several. */
export async function openReview(ctx: Ctx, turn: agent.TurnParams, file?: MachineFile): Promise<void> {
  const { turnId, changes } = await ctx.sidecar.request("agent/review/read", turn);
  const candidates = file ? changes.filter((change) => sameFile(change, file)) : changes;
  if (candidates.length === 0) throw new Error("There are no changes to review.");
  const change = candidates.length === 1 ? candidates[0] : await pickChange(candidates);
  if (!change) return;
  const { environmentId, uri } = change;
  ctx.documents.refresh((source) => source.kind === "review" && source.turnId === turnId);
  await showDiff(
    change,
    (side) => ({ kind: "review", threadId: turn.threadId, turnId, environmentId, uri, side }),
    "changed",
  );
}

async function pickChange(changes: agent.FileChange[]): Promise<agent.FileChange | undefined> {
  const icons = { add: "diff-added", update: "diff-modified", delete: "diff-removed" };
  const items = changes.map((change) => ({
    label: `$(${icons[change.kind]}) ${withoutIcons(oneLine(change.path))}`,
    description: `${withoutIcons(change.environmentId)}  +${change.added} −${change.removed}`,
    change,
  }));
  return (await vscode.window.showQuickPick(items, { title: "Review changes", matchOnDescription: true }))?.change;
}

export async function readChange(
  ctx: Ctx,
  source: ReviewSource,
): Promise<{ change: agent.FileChange | undefined; files: number }> {
  const { changes } = await ctx.sidecar.request("agent/review/read", {
    threadId: source.threadId,
    turnId: source.turnId,
  });
  return { change: changes.find((change) => sameFile(change, source)), files: changes.length };
}

/** Keeps or reverts the given hunks, or else the one nearest the cursor. */
export async function resolveHunks(ctx: Ctx, state: agent.HunkState, given?: HunkSet): Promise<void> {
  const set = given ?? (await hunkAtCursor(ctx));
  await ctx.sidecar.request("agent/review/resolve", { ...set, state });
  ctx.documents.refresh((source) => source.kind === "review" && source.turnId === set.turnId);
}

async function hunkAtCursor(ctx: Ctx): Promise<HunkSet> {
  const editor = vscode.window.activeTextEditor;
  const source = editor && sourceOf(editor.document.uri);
  if (editor && source?.kind === "review") {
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
    const hunks = change?.hunks ?? [];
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
    if (files > 1) add(top, `${count(files, "file")} in this turn…`, "review", turn);
    return lenses;
  }
}

export async function undoTurn(ctx: Ctx, turn: agent.TurnParams): Promise<void> {
  const undo = await ctx.sidecar.request("agent/turn/undo", turn);
  ctx.documents.refresh((source) => source.kind === "review" && source.turnId === undo.turnId);
  ctx.tell(undo.conflicts.length > 0 ? "warning" : "info", undo.summary);
}
