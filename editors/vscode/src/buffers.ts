// What the sidecar needs of open documents beyond the language client's own syncing.

import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type * as agent from "./protocol/generated";

/** What the sidecar was last told of each document. */
const reported = new WeakMap<vscode.TextDocument, boolean>();

let editsUnderWay = 0;

/** Marks an edit as made for the sidecar. Its change events look like those of a paste. */
export async function editForSidecar<T>(edit: () => T | Thenable<T>): Promise<T> {
  editsUnderWay++;
  try {
    return await edit();
  } finally {
    editsUnderWay--;
  }
}

export function isEditingForSidecar(): boolean {
  return editsUnderWay > 0;
}

/** Says whether a document has unsaved changes, which LSP leaves the server to guess. */
export async function reportState(client: lsp.LanguageClient, document: vscode.TextDocument): Promise<void> {
  if (document.uri.scheme !== "file") return;
  const method = "agent/buffer/state";
  const state: agent.EditorNotifications[typeof method] = { uri: document.uri.toString(), modified: document.isDirty };
  reported.set(document, state.modified);
  await client.sendNotification(method, state);
}

/** A change without content is VS Code's word that a document became dirty or clean. */
export function watchStates(client: lsp.LanguageClient): vscode.Disposable {
  return vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
    if (contentChanges.length === 0 && client.isRunning()) void reportState(client, document);
  });
}

/** Follows each change of content, because a document that is typed in during a save turns dirty without a word. */
export async function correctState(client: lsp.LanguageClient, document: vscode.TextDocument): Promise<void> {
  if (reported.get(document) !== document.isDirty) await reportState(client, document);
}

/** The stock handler checks the versions of open documents only, so a closed one must be refused here. */
export function editsClosedDocument({ edit }: lsp.ApplyWorkspaceEditParams): boolean {
  const open = new Set(vscode.workspace.textDocuments.map(({ uri }) => uri.toString()));
  return (edit.documentChanges ?? []).some(
    (change) => lsp.TextDocumentEdit.is(change) && !open.has(vscode.Uri.parse(change.textDocument.uri).toString()),
  );
}
