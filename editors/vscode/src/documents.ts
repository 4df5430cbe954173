// Read-only documents: files on other machines, the two sides of a diff, and a turn's record.

import * as vscode from "vscode";
import { pathOf } from "./labels";
import type { FileTarget, MachineFile } from "./panel/messages";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";

export const scheme = "agent-sidecar";

export type Side = "before" | "after";

/** Where a document's text comes from. It is kept in the URI, so tabs survive a reload. */
export type Source = { threadId: string } & (
  | ({ kind: "file" } & MachineFile)
  | ({ kind: "review"; turnId: string; side: Side } & MachineFile)
  | ({ kind: "proposal"; approvalId: string; side: Side } & MachineFile)
  | { kind: "report"; turnId: string }
);

export function documentUri(source: Source): vscode.Uri {
  const path = source.kind === "report" ? "/turn.json" : `/${source.environmentId}${pathOf(source.uri)}`;
  return vscode.Uri.from({ scheme, path, query: JSON.stringify(source, Object.keys(source).sort()) });
}

export function sourceOf(uri: vscode.Uri): Source | undefined {
  return uri.scheme === scheme ? (JSON.parse(uri.query) as Source) : undefined;
}

/** Returns which machine's file a document shows, if any. */
export function locate(uri: vscode.Uri): MachineFile | undefined {
  const source = sourceOf(uri);
  if (source && source.kind !== "report") return { environmentId: source.environmentId, uri: source.uri };
  return uri.scheme === "file" ? { environmentId: "local", uri: uri.toString() } : undefined;
}

export function sameFile(a: MachineFile, b: MachineFile): boolean {
  return a.environmentId === b.environmentId && a.uri === b.uri;
}

export class Documents implements vscode.TextDocumentContentProvider {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;

  constructor(
    private readonly sidecar: Sidecar,
    private readonly textOf: (source: Source) => Promise<string>,
  ) {
    sidecar.on("agent/files/changed", ({ environmentId, uris }) => {
      this.refresh(
        (source) => source.kind !== "report" && uris.some((uri) => sameFile(source, { environmentId, uri })),
      );
    });
  }

  provideTextDocumentContent(uri: vscode.Uri): Promise<string> | undefined {
    const source = sourceOf(uri);
    return source && this.textOf(source);
  }

  refresh(isStale: (source: Source) => boolean): void {
    for (const { uri } of vscode.workspace.textDocuments) {
      const source = sourceOf(uri);
      if (source && isStale(source)) this.changed.fire(uri);
    }
  }

  async openFile(threadId: string, { line, ...file }: FileTarget): Promise<void> {
    const { environmentId, uri } = await this.sidecar.request("agent/file/read", { threadId, ...file });
    const document =
      environmentId === "local"
        ? vscode.Uri.file(pathOf(uri))
        : documentUri({ kind: "file", threadId, environmentId, uri });
    await this.show(document, line ? { selection: new vscode.Range(line - 1, 0, line - 1, 0) } : {});
  }

  /** Shows a document as it is now, which may not be as it was last shown. */
  async show(document: vscode.Uri, options: vscode.TextDocumentShowOptions = {}): Promise<void> {
    if (document.scheme === scheme) this.changed.fire(document);
    await vscode.window.showTextDocument(document, options);
  }
}

export async function showDiff(change: agent.FileChange, source: (side: Side) => Source, note: string): Promise<void> {
  if (!change.binary && change.added + change.removed > 0 && !change.before && !change.after) {
    throw new Error(`The sidecar does not send the whole text of ${change.path}, which is too large to compare.`);
  }
  const title = `${change.path.split("/").at(-1) ?? ""} (${note} on ${change.environmentId})`;
  await vscode.commands.executeCommand(
    "vscode.diff",
    documentUri(source("before")),
    documentUri(source("after")),
    title,
  );
}

export async function closeDiffs(isDone: (source: Source) => boolean): Promise<void> {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const done = tabs.filter(({ input }) => {
    const source = input instanceof vscode.TabInputTextDiff && sourceOf(input.modified);
    return source && isDone(source);
  });
  await vscode.window.tabGroups.close(done, true);
}
