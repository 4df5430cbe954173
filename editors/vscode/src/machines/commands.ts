// What the rows and buttons of the Machines view do.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import { whileBusy } from "../notices";
import { resumeThread } from "../pickers/history";
import { askText, required } from "../pickers/pick";
import { forwardTyped, openInBrowser } from "../ports";
import { addMachine, useMachine } from "./add";
import { machinesViewId, type Node } from "./tree";

type Name =
  | "showMachines"
  | "addMachine"
  | "useMachine"
  | "removeMachine"
  | "forwardPort"
  | "openOnMachine"
  | "stopOnMachine"
  | "newRemoteFile";

export function machineCommands(ctx: Ctx): Record<Name, (argument?: unknown) => unknown> {
  const refresh = () => vscode.commands.executeCommand(`${section}.refreshMachines`);
  const onRow = (act: (node: Node) => Promise<unknown>) => async (node: unknown) => {
    if (!node) throw new Error("The list of machines was changing, so nothing was done. Try again.");
    await act(node as Node);
    await refresh();
  };
  return {
    showMachines: () => vscode.commands.executeCommand(`${machinesViewId}.focus`),
    addMachine: () => addMachine(ctx).then(refresh),
    useMachine: onRow(({ environmentId }) => useMachine(ctx, environmentId)),
    removeMachine: onRow(({ environmentId }) => removeMachine(ctx, environmentId)),
    forwardPort: onRow(async ({ environmentId }) => forwardTyped(ctx, await ctx.threadParams(), environmentId)),
    openOnMachine: (node) => open(ctx, node as Node),
    stopOnMachine: onRow((node) => whileBusy("Stopping", stop(ctx, node))),
    newRemoteFile: onRow(newFile),
  };
}

async function removeMachine(ctx: Ctx, environmentId: string): Promise<void> {
  const choices = ["From This Project", "Everywhere"] as const;
  const detail = "Its files stay as they are.";
  const choice = await vscode.window.showWarningMessage(
    `Remove ${environmentId}?`,
    { modal: true, detail },
    ...choices,
  );
  if (!choice) return;
  const removal = { ...(await ctx.threadParams()), environmentId, onlyProject: choice === choices[0] };
  ctx.notices.tell("info", (await ctx.sidecar.request("agent/machine/remove", removal)).report.trim());
  await ctx.listEnvironments();
}

async function open(ctx: Ctx, node: Node): Promise<void> {
  if (node.kind === "file") await vscode.commands.executeCommand("vscode.open", node.uri);
  if (node.kind === "port" && !node.forward.reverse) await openInBrowser(node.forward);
  if (node.kind === "command")
    await ctx.terminals.show({ ...(await ctx.threadParams()), terminalId: node.terminal.terminalId });
  if (node.kind === "job") {
    await resumeThread(ctx, node.job.threadId);
    await vscode.commands.executeCommand(`${section}.open`);
  }
}

async function stop(ctx: Ctx, node: Node): Promise<void> {
  const [{ sidecar }, { environmentId }, thread] = [ctx, node, await ctx.threadParams()];
  if (node.kind === "command")
    await sidecar.request("agent/terminal/kill", { ...thread, terminalId: node.terminal.terminalId });
  if (node.kind === "job") await sidecar.request("agent/job/stop", { environmentId, jobId: node.job.jobId });
  if (node.kind === "port") {
    const { port, reverse = false } = node.forward;
    await sidecar.request("agent/port/stop", { ...thread, environmentId, port, reverse });
  }
}

async function newFile(node: Node): Promise<void> {
  if (node.kind !== "folder") return;
  const name = await askText({ title: `New file on ${node.environmentId}`, check: required("its name"), step: true });
  if (!name) return;
  const file = vscode.Uri.joinPath(node.uri, name);
  const edit = new vscode.WorkspaceEdit();
  edit.createFile(file, { ignoreIfExists: true });
  await vscode.workspace.applyEdit(edit);
  await vscode.window.showTextDocument(file);
}
