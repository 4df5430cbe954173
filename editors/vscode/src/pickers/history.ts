// Stored threads: resume, fork, rename and delete.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { age, pathOf } from "../labels";
import type * as agent from "../protocol/generated";
import { refusalOf } from "../sidecar";
import { messageOf, oneLine, withoutLinks } from "../text";
import { button, pick, row, separator, type Option } from "./pick";

type Named = Pick<agent.Summary, "threadId" | "title">;

export async function showHistory(ctx: Ctx, all = false): Promise<void> {
  const current = await ctx.thread();
  const [fork, rename, remove] = [button("repo-forked", "Fork"), button("edit", "Rename"), button("trash", "Delete")];
  const { threads } = await ctx.sidecar.request("agent/thread/list", { all, limit: 500 });
  const options: Option<agent.Summary | "all">[] = threads.map((thread) => ({
    label: row(thread.title) || "Untitled",
    description: age(thread.updatedAt),
    detail: all ? row(pathOf(thread.cwd)) : "",
    buttons: [fork, rename, remove],
    value: thread,
    current: thread.threadId === current.threadId,
  }));
  if (!all) options.push(separator(""), { label: "$(folder-library) Threads of every workspace…", value: "all" });

  const picked = await pick("Threads", options);
  if (!picked) return;
  if (picked.value === "all") return showHistory(ctx, true);
  const thread = picked.value;
  switch (picked.button) {
    case fork:
      return ctx.switchThread(() => ctx.threads.fork({ threadId: thread.threadId }));
    case rename:
      return renameThread(ctx, thread);
    case remove:
      return deleteThread(ctx, thread);
    default:
      return resumeThread(ctx, thread.threadId);
  }
}

export async function resumeThread(ctx: Ctx, threadId: string): Promise<void> {
  try {
    await ctx.switchThread(() => ctx.threads.resume(threadId));
  } catch (error) {
    if (refusalOf(error)?.kind !== "locked") throw error;
    if (await vscode.window.showWarningMessage(withoutLinks(messageOf(error)), "Fork it")) {
      await ctx.switchThread(() => ctx.threads.fork({ threadId }));
    }
  }
}

export async function renameThread(ctx: Ctx, { threadId, title: value }: Named): Promise<void> {
  const title = (await vscode.window.showInputBox({ title: "Rename thread", value }))?.trim();
  if (title) await ctx.sidecar.request("agent/thread/rename", { threadId, title });
}

export async function deleteThread(ctx: Ctx, { threadId, title }: Named): Promise<void> {
  const question = withoutLinks(`Delete the thread "${oneLine(title)}"?`);
  const detail = "Its history is removed for good, and its turns can no longer be undone.";
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Delete"))) return;
  await ctx.switchThread(async () => {
    await ctx.sidecar.request("agent/thread/delete", { threadId });
    ctx.drafts.delete(threadId);
    if (!ctx.threads.isCurrent(threadId)) return;
    ctx.threads.current.value = null;
    await ctx.threads.start();
  });
}
