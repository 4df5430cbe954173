// Shows the agent's changes: on the review page, in a diff whose right side is the real file, or in that file itself.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { documentUri, locate, sameFile, showDiff, type Side } from "../documents";
import { editableUri } from "../machines/uris";
import { whileBusy } from "../notices";
import type { MachineFile } from "../panel/messages";
import { isInPanel } from "../pickers/present";
import type * as agent from "../protocol/generated";
import { remarksOn } from "./outline";
import { isApplied, isUndecided, scopeOfDiffInFront, undecidedIn, type Scope } from "./reviews";

/** Opens the review page or, for a file that is named or is all that a turn has changed, its diff. */
export async function openReview(ctx: Ctx, asked: Scope, file?: MachineFile): Promise<void> {
  const review = await whileBusy("Reading the changes", ctx.reviews.read(asked, true));
  const { threadId, wholeThread = false, undecided = false } = asked;
  const scope = wholeThread ? { threadId, wholeThread, undecided } : { threadId, turnId: review.turnId };
  const changes = review.changes.filter((change) => (file ? sameFile(change, file) : isApplied(change)));
  const [first] = changes;
  if (first) await ctx.reviews.refresh();
  if (first && !file && (wholeThread || changes.length > 1)) return ctx.reviewPage.show(scope, isInPanel());
  const remarks = remarksOn(review, Boolean(file)).join("\n");
  if (remarks) ctx.notices.tell("warning", remarks);
  if (first) await showDiff(first, (side) => sideUri(scope, review, first, side), "changed");
  else if (!remarks) ctx.notices.tell("info", "There are no changes to review.");
}

/** Returns the scope of the review that is in front, or else the thread's undecided changes. */
export function scopeInFront(ctx: Ctx, thread: agent.ThreadParams): Scope {
  return ctx.reviewPage.inFront ?? scopeOfDiffInFront() ?? undecidedIn(thread);
}

function isEditable({ unreached = [] }: agent.Review, change: agent.FileChange): boolean {
  const exists = change.kind === "update" || (change.kind === "add") === (change.hunks[0]?.state !== "reverted");
  return exists && !change.binary && !unreached.includes(change.environmentId);
}

function sideUri(scope: Scope, review: agent.Review, change: agent.FileChange, side: Side): vscode.Uri {
  const { environmentId, uri } = change;
  if (side === "after" && isEditable(review, change)) return editableUri(change);
  const { threadId, turnId = "", undecided = false } = scope;
  return documentUri({ kind: "review", threadId, turnId, undecided, environmentId, uri, side });
}

/** Opens the real file at a line, or at its first undecided change. */
export async function showChanged(ctx: Ctx, scope: Scope, file: MachineFile, line?: number): Promise<void> {
  const review = await whileBusy("Reading the changes", ctx.reviews.read(scope));
  const change = review.changes.find((one) => sameFile(one, file));
  if (!change || !isEditable(review, change)) return openReview(ctx, scope, file);
  const at = (line ?? change.hunks.find(({ state }) => !state)?.newStart ?? 1) - 1;
  await vscode.window.showTextDocument(editableUri(change), { selection: new vscode.Range(at, 0, at, 0) });
}

/** Goes to the next undecided change or file, and after the last to the first. */
export async function showNext(ctx: Ctx, unit: "change" | "file"): Promise<void> {
  if (ctx.reviewPage.inFront) return ctx.reviewPage.goToNext(unit);
  const scope = scopeInFront(ctx, await ctx.threadParams());
  const { changes } = await ctx.reviews.read(scope);
  const editor = vscode.window.activeTextEditor;
  const shown = editor && locate(editor.document.uri);
  const index = changes.findIndex((change) => shown && sameFile(change, shown));
  const cursor = (editor?.selection.active.line ?? 0) + 1;
  const below = changes[index]?.hunks.find(({ state, newStart }) => !state && newStart > cursor);
  if (unit === "change" && shown && below) return showChanged(ctx, scope, shown, below.newStart);
  const next = [...changes.slice(index + 1), ...changes.slice(0, index + 1)].find(isUndecided);
  if (!next) throw new Error("No change is left to keep or revert.");
  await (scope.undecided ? showChanged(ctx, scope, next) : openReview(ctx, scope, next));
}
