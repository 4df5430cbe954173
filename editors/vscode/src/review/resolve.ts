// Keeping and reverting.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { locate, sameFile, sourceOf } from "../documents";
import { count } from "../labels";
import { isUnsavedElsewhere } from "../machines/uris";
import { whileBusy } from "../notices";
import type { MachineFile } from "../panel/messages";
import type * as agent from "../protocol/generated";
import { scopeInFront } from "./open";
import { undecidedIn, type Scope } from "./reviews";

/** The hunks that a lens decides on. */
export type HunkSet = Scope & { hunks: number[] };

/** Keeps or reverts the given hunks, or else the one at the cursor. */
export async function resolveHunks(ctx: Ctx, state: agent.HunkState, given?: HunkSet): Promise<void> {
  if (!given && ctx.reviewPage.inFront) return ctx.reviewPage.resolveFocused(state);
  const set = given ?? (await hunkAtCursor(ctx));
  if (state === "reverted") await refuseUnsaved(ctx, set);
  const title = state === "kept" ? "Keeping" : "Reverting";
  await whileBusy(title, ctx.reviews.resolve({ ...set, state }));
}

/** The sidecar could not tell the user's unsaved lines from the agent's. */
async function refuseUnsaved(ctx: Ctx, { hunks, ...scope }: HunkSet): Promise<void> {
  const unsaved = vscode.workspace.textDocuments.filter(isUnsavedElsewhere).flatMap(({ uri }) => locate(uri) ?? []);
  if (unsaved.length === 0) return;
  const { changes } = await ctx.reviews.read(scope);
  const change = changes.find(
    (one) => unsaved.some((file) => sameFile(one, file)) && one.hunks.some(({ id }) => hunks.includes(id)),
  );
  if (change) throw new Error(`Save ${change.path} first, so that your own changes stay.`);
}

/** Gives a verdict on all that has none, in one file or in all. What the user has edited since is not reverted. */
export async function resolveAll(ctx: Ctx, state: agent.HunkState, shown: Scope, file?: MachineFile): Promise<void> {
  const scope = shown.wholeThread ? undecidedIn(shown) : shown; // one hunk of the whole thread may hold kept lines too
  const { changes } = await whileBusy("Reading the changes", ctx.reviews.read(scope, true));
  const open = changes
    .filter((change) => !file || sameFile(change, file))
    .map(({ hunks }) => hunks.filter((hunk) => !hunk.state))
    .filter((hunks) => hunks.length > 0);
  if (open.length === 0) throw new Error("No change is left to keep or revert.");
  if (state === "reverted" && open.length > 1) {
    const question = `Revert the agent's changes in ${count(open.length, "file")}?`;
    const detail = "What you have kept stays. Each file's card in the thread can apply them again.";
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Revert All"))) return;
  }
  const hunks = open.flat().flatMap(({ id, edited }) => (state === "reverted" && edited ? [] : id));
  await resolveHunks(ctx, state, { ...scope, hunks });
  const left = open.flat().length - hunks.length;
  if (left > 0)
    ctx.notices.tell("warning", `Not reverted, because you have edited the same lines: ${count(left, "change")}.`);
}

/** Only the agent's own lines count, so that a verdict never lands on a change elsewhere. */
async function hunkAtCursor(ctx: Ctx): Promise<HunkSet> {
  const editor = vscode.window.activeTextEditor;
  const file = editor && locate(editor.document.uri);
  if (!file) throw new Error("Put the cursor on one of the agent's changes first.");
  const { document } = editor;
  if (isUnsavedElsewhere(document)) throw new Error("Save this file first.");
  const scope = scopeInFront(ctx, await ctx.threadParams());
  const line = editor.selection.active.line + 1;
  const source = sourceOf(document.uri);
  const holdsCursor = (hunk: agent.Hunk): boolean => {
    const onLeft = source?.kind === "review" && source.side === "before";
    const [start, length] = onLeft ? [hunk.oldStart, hunk.oldLines] : [hunk.newStart, hunk.newLines];
    if (length === 0) return line === Math.min(start, document.lineCount);
    return start <= line && line < start + length && (onLeft || !hunk.laterLines?.includes(line));
  };
  const { changes } = await ctx.reviews.read(scope, true);
  const hunk = changes.find((change) => sameFile(change, file))?.hunks.findLast(holdsCursor);
  if (!hunk) throw new Error("The cursor is not on one of the agent's changes.");
  return { ...scope, hunks: [hunk.id] };
}
