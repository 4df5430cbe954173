// Stored threads: resume, fork, rename and delete.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { activityOf, age, pathOf } from "../labels";
import type * as agent from "../protocol/generated";
import { refusalOf } from "../sidecar";
import { messageOf, oneLine, withoutLinks } from "../text";
import { askText, button, pick, row, separator, type Option, type Picked } from "./pick";

type Named = Pick<agent.Summary, "threadId" | "title">;

export async function showHistory(ctx: Ctx, all = false): Promise<void> {
  const current = await ctx.thread();
  const [fork, rename, remove] = [button("repo-forked", "Fork"), button("edit", "Rename"), button("trash", "Delete")];
  const { threads } = await ctx.sidecar.request("agent/thread/list", { all, limit: 500 });
  const options: Option<agent.Summary | "all">[] = threads.map((thread) => ({
    label: row(thread.title) || "Untitled",
    description: [activityOf(thread), age(thread.updatedAt)].filter(Boolean).join(" · "),
    detail: all ? row(pathOf(thread.cwd)) : "",
    buttons: [fork, rename, remove],
    value: thread,
    current: thread.threadId === current.threadId,
  }));
  if (!all) options.push(separator(""), { label: "$(folder-library) Threads of every workspace…", value: "all" });

  const open = async ({ value: thread, button }: Picked<agent.Summary | "all">): Promise<void> => {
    if (thread === "all") return;
    if (button === fork) await ctx.switchThread(() => ctx.threads.fork({ threadId: thread.threadId }));
    else if (!button) await resumeThread(ctx, thread.threadId);
  };
  const picked = await pick("Threads", options, { first: open });
  if (picked?.value === "all") await showHistory(ctx, true);
  else if (picked?.button === rename) await renameThread(ctx, picked.value);
  else if (picked?.button === remove) await deleteThread(ctx, picked.value);
}

export async function resumeThread(ctx: Ctx, threadId: string): Promise<void> {
  try {
    await ctx.switchThread(() => ctx.threads.resume(threadId));
  } catch (error) {
    if (refusalOf(error)?.kind !== "locked") throw error;
    if (await vscode.window.showWarningMessage(withoutLinks(messageOf(error)), { modal: true }, "Fork it")) {
      await ctx.switchThread(() => ctx.threads.fork({ threadId }));
    }
  }
}

export async function renameThread(ctx: Ctx, { threadId, title: value }: Named, given?: string): Promise<void> {
  const title = given ?? (await askText({ title: "Rename thread", value }));
  if (title) await ctx.sidecar.request("agent/thread/rename", { threadId, title });
}

export async function deleteThread(ctx: Ctx, { threadId, title }: Named): Promise<void> {
  const question = withoutLinks(`Delete the thread "${oneLine(title)}"?`);
  const detail = "Its history is removed for good, and its turns can no longer be undone.";
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Delete"))) return;
  await ctx.switchThread(async () => {
    await ctx.sidecar.request("agent/thread/delete", { threadId });
    ctx.forget(threadId);
    if (!ctx.threads.isCurrent(threadId)) return;
    ctx.threads.current.value = null;
    await ctx.threads.start();
  });
}
