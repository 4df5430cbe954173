// Keeps the thread on show in step with the window's folders, its settings and config.toml.

import { realpath } from "node:fs/promises";
import * as vscode from "vscode";
import { toolsSetting } from "./config";
import type { Ctx } from "./ctx";
import { pathOf } from "./labels";
import { messageOf } from "./text";
import { declaredTools } from "./tools";

/** Gives it the tools that the settings name. If they are refused, it goes on as it was. */
export async function declareTools(ctx: Ctx): Promise<void> {
  const thread = ctx.threads.current.peek();
  if (!thread || ctx.threads.parent.peek()) return; // a subagent's settings are its parent's
  ctx.notices.dismiss(({ text }) => text.startsWith(toolsSetting));
  try {
    const dynamicTools = declaredTools();
    if (dynamicTools.length + thread.settings.dynamicTools.length === 0) return;
    if (dynamicTools.length === 0 && thread.otherClients) return; // they may be another editor's
    await ctx.sidecar.request("agent/thread/update", { threadId: thread.threadId, settings: { dynamicTools } });
  } catch (error) {
    ctx.notices.tell("error", `${toolsSetting}: ${messageOf(error)}`);
  }
}

/** Makes every folder after the first a root. They go one by one, so that a refused one costs no other. */
export async function addWorkspaceFolders(ctx: Ctx, thread = ctx.threads.current.peek()): Promise<void> {
  const [first, ...others] = vscode.workspace.workspaceFolders ?? [];
  const local = thread?.settings.environments.find(({ environmentId }) => environmentId === "local");
  if (ctx.threads.parent.peek()) return;
  if (!thread || !local || (local.cwd && pathOf(local.cwd) !== first?.uri.path)) return; // it works elsewhere
  let { extraRoots = [] } = thread.settings;
  for (const folder of others) {
    try {
      const path = await realpath(folder.uri.fsPath);
      if (extraRoots.some(({ environmentId, uri }) => environmentId === "local" && pathOf(uri) === path)) continue;
      const settings = {
        extraRoots: [...extraRoots, { environmentId: "local", uri: vscode.Uri.file(path).toString() }],
      };
      await ctx.sidecar.request("agent/thread/update", { threadId: thread.threadId, settings });
      ({ extraRoots } = settings);
    } catch (error) {
      ctx.notices.tell("warning", `The agent cannot change the folder ${folder.name}: ${messageOf(error)}`);
    }
  }
}

export async function removeFolders(ctx: Ctx, removed: readonly vscode.WorkspaceFolder[]): Promise<void> {
  const paths = await Promise.all(removed.map(({ uri }) => realpath(uri.fsPath).catch(() => uri.fsPath)));
  const { extraRoots = [] } = ctx.threads.current.peek()?.settings ?? {};
  const left = extraRoots.filter(({ environmentId, uri }) => environmentId !== "local" || !paths.includes(pathOf(uri)));
  if (left.length < extraRoots.length) await ctx.update({ extraRoots: left });
}

/** The sidecar rereads its files for each turn, so a saved one only has to show. */
export async function followConfig(ctx: Ctx): Promise<void> {
  if (ctx.problem.peek()) return ctx.restart();
  await ctx.listEnvironments();
  await followDefaultModel(ctx);
}

/** A thread that has begun keeps its model: only the user sends a conversation to another provider. */
export async function followDefaultModel(ctx: Ctx): Promise<void> {
  const thread = ctx.threads.current.peek();
  const configured = thread && (await ctx.model.news());
  if (!thread || !configured?.model) return;
  const { provider, model } = thread.settings;
  if (!thread.title) await ctx.update({ reasoningEffort: "", ...configured });
  else if (provider !== configured.provider || model !== configured.model) {
    const now = `${configured.model} of ${configured.provider}`;
    ctx.notices.tell(
      "info",
      `New threads use ${now}, as config.toml now says. This one keeps ${model} until you pick another.`,
    );
  }
}
