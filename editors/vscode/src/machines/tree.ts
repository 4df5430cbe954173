// The Machines view: each one's status, folder, forwarded ports, commands and jobs.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import { age, statusIcons } from "../labels";
import type * as agent from "../protocol/generated";
import { messageOf, oneLine } from "../text";
import { editableUri } from "./uris";

export const machinesViewId = `${section}.machines`;

export type Node = { environmentId: string } & (
  | { kind: "machine"; machine: agent.Machine }
  | { kind: "port"; forward: agent.Forward }
  | { kind: "command"; terminal: agent.Terminal }
  | { kind: "job"; job: agent.Job }
  | { kind: "folder" | "file"; uri: vscode.Uri; label?: string; description?: string }
  | { kind: "remark"; text: string }
);

const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;

export class MachineTree implements vscode.TreeDataProvider<Node>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  private timer: NodeJS.Timeout | undefined;
  private readonly parts = vscode.Disposable.from(
    vscode.window.registerTreeDataProvider(machinesViewId, this),
    vscode.commands.registerCommand(`${section}.refreshMachines`, () => this.changed.fire(undefined)),
  );

  constructor(private readonly ctx: Ctx) {
    const refreshSoon = (): void => {
      this.timer ??= setTimeout(() => this.changed.fire((this.timer = undefined)), 200);
    };
    for (const method of ["agent/environment/changed", "agent/thread/changed", "agent/files/changed"] as const) {
      ctx.sidecar.on(method, refreshSoon);
    }
    for (const method of ["agent/item/updated", "agent/item/completed"] as const) {
      ctx.sidecar.on(method, ({ item }) => item.type === "command" && refreshSoon());
    }
    ctx.threads.onDidOpen(refreshSoon);
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.parts.dispose();
  }

  async getChildren(parent?: Node): Promise<Node[]> {
    try {
      if (parent?.kind === "machine") return await this.contentsOf(parent.machine);
      if (parent?.kind === "folder") return await entriesOf(parent.environmentId, parent.uri);
      const problem = this.ctx.problem.peek();
      if (problem) throw new Error(problem.title); // a look at this view must restart nothing
      const { machines } = await this.ctx.sidecar.request("agent/machine/list", await this.ctx.threadParams());
      return machines.map((machine) => ({ kind: "machine", environmentId: machine.id, machine }));
    } catch (error) {
      return [{ kind: "remark", environmentId: "", text: messageOf(error) }];
    }
  }

  getTreeItem(node: Node): vscode.TreeItem {
    return Object.assign(new vscode.TreeItem(""), { label: undefined, contextValue: node.kind }, lookOf(node));
  }

  private async contentsOf({
    id: environmentId,
    status,
    error,
    mirror,
    forwards,
    terminals,
  }: agent.Machine): Promise<Node[]> {
    const nodes: Node[] = [
      ...forwards.map((forward) => ({ kind: "port" as const, environmentId, forward })),
      ...terminals.map((terminal) => ({ kind: "command" as const, environmentId, terminal })),
    ];
    if (error) return [{ kind: "remark", environmentId, text: error }, ...nodes];
    if (status === "starting" || status === "reconnecting") return nodes;
    const { sidecar } = this.ctx;
    // A machine without jobs may have no support for them either.
    const listed = await sidecar.request("agent/job/list", { environmentId }).catch(() => undefined);
    for (const job of listed?.jobs ?? []) {
      if (!terminals.some(({ jobId }) => jobId === job.jobId)) nodes.push({ kind: "job", environmentId, job });
    }
    if (environmentId === "local") return nodes;
    const uri = editableUri(
      await sidecar.request("agent/file/stat", { ...(await this.ctx.threadParams()), environmentId, path: "." }),
    );
    const description = uri.path.slice(environmentId.length + 1);
    return [
      ...nodes,
      { kind: "folder", environmentId, uri, label: mirror ? "Mirror of this folder" : "Files", description },
    ];
  }
}

type Look = Partial<Record<keyof vscode.TreeItem, unknown>>;

function lookOf(node: Node): Look {
  const command = { title: "Open", command: `${section}.openOnMachine`, arguments: [node] };
  const line = (icon: string, label: string, description: string): Look => ({
    iconPath: new vscode.ThemeIcon(icon),
    label: oneLine(label, 300),
    description,
  });
  switch (node.kind) {
    case "machine": {
      const { id, status, error, route, primary, selected, mirror } = node.machine;
      const facts = [
        status,
        primary && "primary",
        !selected && "not in this thread",
        mirror && "mirror",
        id !== "local" && route,
      ];
      return {
        ...line(statusIcons[status], id, facts.filter(Boolean).join(" · ")),
        id,
        tooltip: error ?? route,
        contextValue: id === "local" ? "local" : "machine",
        collapsibleState: selected ? Expanded : Collapsed,
      };
    }
    case "port": {
      const { port, reverse, url } = node.forward;
      return { ...line("plug", reverse ? `Your port ${port}` : `Port ${port}`, url), command };
    }
    case "command":
      return { ...line("terminal", node.terminal.command, node.terminal.jobId ? "job" : "running"), command };
    case "job":
      return {
        ...line("server-process", node.job.command, `job of another thread · ${age(node.job.startedAt)}`),
        command,
      };
    case "folder": {
      const { uri, label, description } = node;
      return { id: uri.toString(), resourceUri: uri, label, description, collapsibleState: Collapsed };
    }
    case "file":
      return { resourceUri: node.uri, command };
    case "remark":
      return { ...line("warning", node.text, ""), tooltip: node.text };
  }
}

async function entriesOf(environmentId: string, folder: vscode.Uri): Promise<Node[]> {
  const entries = await vscode.workspace.fs.readDirectory(folder);
  return entries
    .toSorted(([, a], [, b]) => b - a)
    .map(([name, type]) => ({
      kind: type === vscode.FileType.Directory ? "folder" : "file",
      environmentId,
      uri: vscode.Uri.joinPath(folder, name),
    }));
}
