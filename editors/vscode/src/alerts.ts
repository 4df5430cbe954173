// Calls for the user when something happens that they cannot see.

import { effect } from "@preact/signals-core";
import * as vscode from "vscode";
import { section } from "./config";
import type { Ctx } from "./ctx";
import type { Panel } from "./panel/panel";
import { resumeThread } from "./pickers/history";
import { messageOf, oneLine, withoutLinks } from "./text";

export function alertWhenHidden(ctx: Ctx, panel: Panel): vscode.Disposable {
  const alert = async (text: string, failed: boolean, threadId?: string): Promise<void> => {
    if (panel.visible.peek()) return; // it lists the threads in the background too
    const show = failed ? vscode.window.showWarningMessage : vscode.window.showInformationMessage;
    if (!(await show(withoutLinks(oneLine(text, 200)), "Show"))) return;
    await panel.reveal();
    if (threadId && !ctx.threads.isCurrent(threadId)) {
      await resumeThread(ctx, threadId).catch((error: unknown) => ctx.notices.tell("error", messageOf(error)));
    }
  };
  ctx.sidecar.onDidStop(({ crash }) => crash && void alert("The sidecar stopped.", true));
  ctx.sidecar.on("agent/turn/completed", ({ threadId, status, error, timing }) => {
    const thread = [ctx.threads.current.peek(), ...ctx.background.threads.peek()].find(
      (one) => one?.threadId === threadId,
    );
    const title = oneLine(thread?.title ?? "", 60);
    if (error) void alert(`"${title}" failed: ${error}`, true, threadId);
    else if (status === "completed" && timing.steps > 0) void alert(`"${title}" is done.`, false, threadId);
  });
  return new vscode.Disposable(announceApprovals(ctx, panel));
}

/** Only a notification of progress can be taken down again, so that is what names the waiting approval. */
function announceApprovals(ctx: Ctx, panel: Panel): () => void {
  return effect(() => {
    const [approval, ...others] = ctx.approvals.open.value;
    if (!approval || panel.visible.value) return;
    const text = withoutLinks(
      oneLine([approval.environmentId, approval.title].filter(Boolean).join(": "), 200),
    ).replace(/[[\]]/g, "");
    // It cannot accept: it has no room to show all that would be allowed.
    const title = `${text}${others.length > 0 ? ` (and ${others.length} more)` : ""} [Show](command:${section}.open)`;
    let takeDown: (() => void) | undefined;
    const answered = new Promise<void>((resolve) => (takeDown = resolve));
    void vscode.window.withProgress({ location: vscode.ProgressLocation.Notification, title }, () => answered);
    return takeDown;
  });
}
