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

/**
 * VS Code forgets which row is which from the start of a redraw to its end, and a click on a row's button is then lost.
 * So the rows are fetched beforehand, and the view is redrawn only if they differ.
 */
export class MachineTree implements vscode.TreeDataProvider<Node>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<Node | undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  private timer: NodeJS.Timeout | undefined;
  /** The rows below each open node, and the newest fetch of them. */
  private readonly shown = new Map<string, { rows?: Node[]; fetch: Promise<Node[]> }>();
  private readonly view = vscode.window.createTreeView(machinesViewId, { treeDataProvider: this });
  private readonly parts = vscode.Disposable.from(
    this.view,
    this.view.onDidChangeVisibility(({ visible }) => visible && this.refresh()), // files change with no word to us
    this.view.onDidCollapseElement(({ element }) => this.shown.delete(keyOf(element)) && this.changed.fire(element)),
    vscode.commands.registerCommand(`${section}.refreshMachines`, () => this.refresh()),
  );

  constructor(private readonly ctx: Ctx) {
    const refreshSoon = (): void => {
      this.timer ??= setTimeout(() => this.refresh(), 200);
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
    const list = this.shown.get(keyOf(parent)) ?? { fetch: this.fetch(parent) };
    this.shown.set(keyOf(parent), list);
    if (list.rows) return list.rows;
    const rows = await list.fetch;
    return (list.rows ??= rows);
  }

  private refresh(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (this.view.visible) return void this.update();
    this.shown.clear();
    this.changed.fire(undefined); // VS Code asks again once the view is in sight
  }

  private async update(parent?: Node): Promise<void> {
    const list = this.shown.get(keyOf(parent));
    if (!list) return;
    const fetch = (list.fetch = this.fetch(parent));
    const rows = await fetch;
    if (list.fetch !== fetch) return;
    const differ = JSON.stringify(rows.map(lookOf)) !== JSON.stringify(list.rows?.map(lookOf));
    list.rows = rows;
    if (differ) this.changed.fire(undefined);
    await Promise.all(rows.filter((row) => lookOf(row).id).map((row) => this.update(row)));
  }

  private async fetch(parent?: Node): Promise<Node[]> {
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

type Look = Partial<Record<keyof vscode.TreeItem, unknown>> & { id?: string };

/** Only rows that have others below them have an id. */
function keyOf(parent?: Node): string {
  return parent ? (lookOf(parent).id ?? "") : "";
}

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
