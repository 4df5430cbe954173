// What the user has before them, which goes with each message: names and lines, never content.

import * as vscode from "vscode";
import { locate } from "./documents";
import type * as agent from "./protocol/generated";

export function editorView(): agent.EditorView {
  const editor = vscode.window.activeTextEditor;
  const file = editor && locate(editor.document.uri);
  const open = openFiles().flatMap((uri) => locate(uri) ?? []);
  if (!file) return { open };
  const { start, end } = editor.selection;
  return { active: { ...file, line: start.line + 1, ...(end.line > start.line && { endLine: end.line + 1 }) }, open };
}

/** The files of all tabs, those in sight first. */
export function openFiles(): vscode.Uri[] {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const uris = tabs
    .toSorted((a, b) => Number(b.isActive) - Number(a.isActive))
    .flatMap(({ input }) => {
      if (input instanceof vscode.TabInputTextDiff) return input.modified;
      return input instanceof vscode.TabInputText ? input.uri : [];
    });
  return [...new Map(uris.map((uri) => [uri.toString(), uri])).values()];
}
