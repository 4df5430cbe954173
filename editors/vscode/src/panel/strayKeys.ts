// A button or the Command Palette leaves the focus in the editor until the extension has moved it.
// What is typed meanwhile is meant for the composer, so it is taken out of the file again.

import * as vscode from "vscode";

/** A command does nothing when it is given this. */
export const rehearsal = "agentSidecar.rehearsal";

/**
 * VS Code puts off a command's first run for a round trip, and the keys typed meanwhile would seem
 * to be from before it. So each is run once ahead, through the workbench.
 */
export function rehearse(ids: string[]): void {
  void vscode.commands.executeCommand("runCommands", {
    commands: ids.map((command) => ({ command, args: rehearsal })),
  });
}

/** Runs `moveFocus`, and resolves to what was typed into the active editor before that was done. */
export async function takeStrayKeys(moveFocus: () => Promise<void>): Promise<string> {
  const editor = vscode.window.activeTextEditor;
  if (!editor) return moveFocus().then(() => "");
  const { document, selection } = editor;
  const [before, version] = [document.getText(), document.version];
  const [head, tail] = [
    before.slice(0, document.offsetAt(selection.start)),
    before.slice(document.offsetAt(selection.end)),
  ];

  const keyboard = { used: false };
  const listener = vscode.window.onDidChangeTextEditorSelection(({ textEditor, kind }) => {
    keyboard.used ||= textEditor === editor && kind === vscode.TextEditorSelectionChangeKind.Keyboard;
  });
  await moveFocus().finally(() => void listener.dispose());
  if (!keyboard.used || document.version === version) return "";

  // With a change anywhere but at the cursor, the keys cannot be told from another's edit.
  const after = document.getText();
  if (!after.startsWith(head) || !after.slice(head.length).endsWith(tail)) return "";
  const written = new vscode.Range(selection.start, document.positionAt(after.length - tail.length));
  // Beyond the cursor are the brackets that the editor closed by itself.
  const typed = document.getText(new vscode.Range(selection.start, editor.selection.active).intersection(written));
  await editor.edit((edit) => edit.replace(written, before.slice(head.length, before.length - tail.length)));
  return typed.replaceAll("\r\n", "\n");
}
