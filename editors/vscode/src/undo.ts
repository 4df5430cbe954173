// Taking back what the agent did: undo, redo and rewind.

import * as vscode from "vscode";
import type { Ctx } from "./ctx";
import { inputLabel, pathOf } from "./labels";
import { pick, row } from "./pickers/pick";
import type * as agent from "./protocol/generated";
import { refusalOf } from "./sidecar";

/** Undoes a turn, and offers the earlier version of each file that is in conflict. */
export async function undoTurn(ctx: Ctx, turn: agent.TurnUndoParams): Promise<void> {
  const { turnId, conflicts } = await ctx.sidecar.request("agent/turn/undo", turn);
  refreshReviews(ctx);
  if (conflicts.length === 0 || turn.overwrite) return;
  const overwrite = await pickConflicts(conflicts);
  if (overwrite.length > 0) await undoTurn(ctx, { threadId: turn.threadId, turnId, overwrite });
}

async function pickConflicts(conflicts: agent.Conflict[]): Promise<agent.FileRef[]> {
  const items = conflicts.map(({ environmentId, uri, reason }) => ({
    label: row(pathOf(uri).split("/").at(-1) ?? ""),
    description: row(`${environmentId}:${pathOf(uri)}`),
    detail: row(reason),
    file: { environmentId, uri },
  }));
  const picked = await vscode.window.showQuickPick(items, {
    title: "These files were not undone",
    placeHolder: "Tick those that are to get their earlier version, in place of what they hold now",
    canPickMany: true,
    ignoreFocusOut: true,
  });
  return picked?.map(({ file }) => file) ?? [];
}

export async function redoTurn(ctx: Ctx): Promise<void> {
  await ctx.sidecar.request("agent/turn/redo", await ctx.threadParams());
  refreshReviews(ctx);
}

/** Returns the files and the conversation to before a message, and puts that in the composer. */
export async function rewind(ctx: Ctx, itemId: string): Promise<void> {
  const { threadId } = await ctx.threadParams();
  const detail = "It and all that follows leave the thread, and the agent's changes since are undone on every machine.";
  const question = "Rewind to before this message?";
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Rewind"))) return;
  try {
    await ctx.switchThread(async () => {
      const input = await ctx.threads.rewind({ threadId, itemId });
      const words = input.flatMap(({ type, text }) => (type === "text" ? (text ?? []) : []));
      const attachments = input.filter(({ type }) => type !== "text");
      ctx.drafts.putBack(threadId, words.join("\n"), attachments);
    });
  } catch (error) {
    // The transcript already says which files stood in the way.
    if (refusalOf(error)?.kind !== "conflict") throw error;
  }
  refreshReviews(ctx);
}

/** Asks which of the latest messages to rewind to. */
export async function pickRewind(ctx: Ctx): Promise<void> {
  const { turns } = await ctx.sidecar.request("agent/thread/read", await ctx.threadParams());
  const messages = turns.flatMap(({ items }) => items.filter(({ type }) => type === "userMessage"));
  if (messages.length === 0) throw new Error("This thread has no message to rewind to.");
  const options = messages.toReversed().map(({ id, text = "", input = [] }) => ({
    label: row(text || input.map(inputLabel).join(", ")),
    value: id,
  }));
  const picked = await pick("Rewind to before", options);
  if (picked) await rewind(ctx, picked.value);
}

function refreshReviews(ctx: Ctx): void {
  ctx.documents.refresh((source) => source.kind === "review");
}
