// The status bar item.

import { effect } from "@preact/signals-core";
import * as vscode from "vscode";
import { section } from "./config";
import { setContext } from "./contextKeys";
import type { Ctx } from "./ctx";
import { contextPercent, count } from "./labels";
import { viewId, type Panel } from "./panel/panel";

interface Look {
  text: string;
  tooltip: string;
  alarm?: "warning" | "error";
}

function look(ctx: Ctx): Look {
  const [problem, thread, waiting] = [ctx.problem.value, ctx.threads.current.value, ctx.approvals.open.value.length];
  if (problem) return { text: "$(error) Agent", tooltip: problem.title, alarm: "error" };
  if (waiting > 0)
    return {
      text: `$(bell-dot) Agent: ${count(waiting, "approval")}`,
      tooltip: "The agent is waiting for you",
      alarm: "warning",
    };
  if (!thread) return { text: "$(hubot) Agent", tooltip: "Open the agent's panel" };

  const { model, environments } = thread.settings;
  const elsewhere = ctx.background.threads.value.filter(({ status }) => status === "running").length;
  const notes = [
    thread.activeTurnId && "working",
    thread.pending.length > 0 && "settings pending",
    thread.fullAccess && "full access",
    elsewhere > 0 && `${elsewhere} working in the background`,
  ].filter(Boolean);
  return {
    text: `$(${thread.activeTurnId ? "loading~spin" : "hubot"}) Agent${notes.length > 0 ? `: ${notes.join(", ")}` : ""}`,
    tooltip: [
      model || "No model",
      environments.map(({ environmentId }) => environmentId).join(", "),
      `${contextPercent(thread)}% of context used`,
    ].join(" · "),
    ...(thread.fullAccess && { alarm: "warning" }),
  };
}

export function showStatus(ctx: Ctx, panel: Panel): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "Agent Sidecar";
  item.show();
  const dispose = effect(() => {
    const { text, tooltip, alarm } = look(ctx);
    // VS Code's own command moves the focus with no round trip, so it drops no key. Ours holds keys while the page loads.
    item.command = panel.loaded.value ? `${viewId}.focus` : `${section}.open`;
    item.text = text;
    item.tooltip = tooltip;
    item.backgroundColor = alarm && new vscode.ThemeColor(`statusBarItem.${alarm}Background`);
    setContext("working", Boolean(ctx.threads.current.value?.activeTurnId));
    setContext("waiting", ctx.approvals.open.value.length > 0);
    setContext("inWorktree", Boolean(ctx.threads.current.value?.inWorktree));
  });
  return vscode.Disposable.from(item, { dispose });
}
