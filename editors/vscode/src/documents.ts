// Read-only documents: the sides of a diff, and a turn's record.

import * as vscode from "vscode";
import { pathOf } from "./labels";
import { editableUri, machineFileOf } from "./machines/uris";
import type { MachineFile } from "./panel/messages";
import { isInPanel } from "./pickers/present";
import type * as agent from "./protocol/generated";

export const scheme = "agent-sidecar";

export type Side = "before" | "after";

/** Where a document's text comes from. It is kept in the URI, so tabs survive a reload. */
export type Source = { threadId: string } & (
  | ({ kind: "review"; turnId: string; undecided?: boolean; side: Side } & MachineFile)
  | ({ kind: "proposal"; approvalId: string; side: Side } & MachineFile)
  | { kind: "report"; turnId: string }
);

export function documentUri(source: Source): vscode.Uri {
  // With another path than the real file's, a diff would take it for renamed.
  const path = source.kind === "report" ? "/turn.json" : editableUri(source).path;
  return vscode.Uri.from({ scheme, path, query: JSON.stringify(source, Object.keys(source).sort()) });
}

export function sourceOf(uri: vscode.Uri): Source | undefined {
  return uri.scheme === scheme ? (JSON.parse(uri.query) as Source) : undefined;
}

/** Returns which machine's file a document shows, if any. */
export function locate(uri: vscode.Uri): MachineFile | undefined {
  const source = sourceOf(uri);
  if (source && source.kind !== "report") return { environmentId: source.environmentId, uri: source.uri };
  return machineFileOf(uri);
}

/** VS Code and the sidecar escape different characters in a URI. */
export function sameFile(a: MachineFile, b: MachineFile): boolean {
  return a.environmentId === b.environmentId && pathOf(a.uri) === pathOf(b.uri);
}

export class Documents implements vscode.TextDocumentContentProvider {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;

  constructor(private readonly textOf: (source: Source) => Promise<string>) {}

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

  /** Shows a document as it is now, which may not be as it was last shown. */
  async show(document: vscode.Uri): Promise<void> {
    this.changed.fire(document);
    await vscode.window.showTextDocument(document);
  }
}

export async function showDiff(
  change: agent.FileChange,
  side: (side: Side) => vscode.Uri,
  note: string,
): Promise<void> {
  if (!change.binary && change.added + change.removed > 0 && !change.before && !change.after) {
    throw new Error(`The sidecar does not send the whole text of ${change.path}, which is too large to compare.`);
  }
  const title = `${change.path.split("/").at(-1) ?? ""} (${note} on ${change.environmentId})`;
  const options = { preserveFocus: isInPanel() };
  await vscode.commands.executeCommand("vscode.diff", side("before"), side("after"), title, options);
}

export async function closeDiffs(isDone: (source: Source) => boolean): Promise<void> {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const done = tabs.filter(({ input }) => {
    const source = input instanceof vscode.TabInputTextDiff && sourceOf(input.modified);
    return source && isDone(source);
  });
  await vscode.window.tabGroups.close(done, true);
}
