// What the user has selected in an editor, as part of a message.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import { locate } from "./documents";
import type * as agent from "./protocol/generated";

export function selectionOf({ document, selection }: vscode.TextEditor): agent.Input | null {
  const file = locate(document.uri);
  if (!file || selection.isEmpty) return null;
  const { start, end } = selection;
  // Selecting whole lines leaves the end at the start of the next.
  const endLine = end.character === 0 ? end.line : end.line + 1;
  return { type: "selection", ...file, startLine: start.line + 1, endLine, text: document.getText(selection) };
}

/** The active editor's selection, until it has been sent or left out. */
export class LiveSelection implements vscode.Disposable {
  readonly current = signal<agent.Input | null>(null);
  private readonly listeners = vscode.Disposable.from(
    vscode.window.onDidChangeTextEditorSelection(() => this.update()),
    vscode.window.onDidChangeActiveTextEditor(() => this.update()),
  );

  constructor() {
    this.update();
  }

  clear(): void {
    this.current.value = null;
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private update(): void {
    const editor = vscode.window.activeTextEditor;
    this.current.value = editor ? selectionOf(editor) : null;
  }
}
