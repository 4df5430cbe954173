// Taking back what the agent did: undo, redo and rewind.

import * as vscode from "vscode";
import type { Ctx } from "./ctx";
import { inputLabel, isDown, pathOf } from "./labels";
import { whileBusy } from "./notices";
import { pick, row } from "./pickers/pick";
import { present } from "./pickers/present";
import type * as agent from "./protocol/generated";
import { refusalOf } from "./sidecar";

/** Undoes a turn, and offers the earlier version of each file that is in conflict. */
export async function undoTurn(ctx: Ctx, turn: agent.TurnUndoParams): Promise<void> {
  const undo = await whileBusy("Undoing", ctx.sidecar.request("agent/turn/undo", turn));
  // The transcript names a machine that is down. No overwrite would get past that.
  const down = ctx.environments.peek().flatMap(({ id, status }) => (isDown(status) ? id : []));
  const [turnId, conflicts] = [
    undo.turnId,
    undo.conflicts.filter(({ environmentId }) => !down.includes(environmentId)),
  ];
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
  const picker = Object.assign(vscode.window.createQuickPick<(typeof items)[number]>(), {
    title: "These files were not undone",
    placeholder: "Tick those that are to get their earlier version, in place of what they hold now",
    canSelectMany: true,
    ignoreFocusOut: true,
    items,
  });
  const picked = await present<agent.FileRef[]>(picker, (answer) => {
    picker.onDidAccept(() => answer(picker.selectedItems.map(({ file }) => file)));
  });
  return picked ?? [];
}

export async function redoTurn(ctx: Ctx): Promise<void> {
  await whileBusy("Redoing", ctx.sidecar.request("agent/turn/redo", await ctx.threadParams()));
}

/** Returns the files and the conversation to before a message, and puts that in the composer or sends it again. */
export async function rewind(ctx: Ctx, itemId: string, then: "edit" | "resend" = "edit"): Promise<void> {
  const { threadId } = await ctx.threadParams();
  const detail = "It and all that follows leave the thread, and the agent's changes since are undone on every machine.";
  const question = then === "edit" ? "Rewind to before this message?" : "Rewind, and send this message again?";
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Rewind"))) return;
  const rewound = ctx.switchThread(async () => {
    const input = await ctx.threads.rewind({ threadId, itemId });
    const text = input.flatMap(({ type, text }) => (type === "text" ? (text ?? []) : [])).join("\n");
    const attachments = input.filter(({ type }) => type !== "text");
    if (then === "edit") ctx.drafts.putBack(threadId, text, attachments);
    else await ctx.outbox.send({ threadId, text, attachments }, false);
  });
  await whileBusy("Rewinding", rewound).catch((error: unknown) => {
    // The transcript already says which files stood in the way.
    if (refusalOf(error)?.kind !== "conflict") throw error;
  });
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
