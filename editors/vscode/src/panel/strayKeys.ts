// A button or the Command Palette leaves the focus in the editor until the extension has moved it.
// What is typed meanwhile is meant for the composer, so it is taken out of the file again.

import * as vscode from "vscode";
import { isEditingForSidecar } from "../buffers";
import { StrayText } from "./strayText";

/** A command does nothing when it is given this. */
export const rehearsal = "agentSidecar.rehearsal";

/** Until the extension is active, Ctrl+K A opens an untitled file in this language to hold the keys. */
const scratchLanguage = "agent-message";

/** How often taking the keys out is tried while other edits overtake it. */
const attempts = 10;

/** One change of a document, with the cursors as they were before it. */
interface Step {
  changes: readonly vscode.TextDocumentContentChangeEvent[];
  cursors: readonly vscode.Selection[];
  maybeSidecar: boolean;
}

let watching = false;

/**
 * VS Code puts off a command's first run for a round trip, and the keys typed meanwhile would seem
 * to be from before it. So each is run once ahead, through the workbench.
 */
export function rehearse(ids: string[]): Thenable<unknown> {
  return vscode.commands.executeCommand("runCommands", {
    commands: ids.map((command) => ({ command, args: rehearsal })),
  });
}

/** Runs `moveFocus`, and hands over what was typed into an editor before that was done. */
export async function takeStrayKeys(moveFocus: () => Promise<void>, deliver: (typed: string) => void): Promise<void> {
  if (watching) return moveFocus().then(() => deliver("")); // or each key would be delivered twice
  watching = true;
  const watches = new Map<vscode.TextDocument, Watch>();
  const watch = (editor: vscode.TextEditor | undefined): void => {
    if (!editor) return;
    const known = watches.get(editor.document);
    if (known) known.editor = editor;
    else watches.set(editor.document, new Watch(editor));
  };
  watch(vscode.window.activeTextEditor);
  const listener = vscode.window.onDidChangeActiveTextEditor(watch);
  try {
    await moveFocus().finally(() => void listener.dispose());
    deliver([...watches.values()].map((one) => one.finish()).join(""));
    await Promise.all([...watches.values()].map((one) => one.restore()));
  } finally {
    for (const one of watches.values()) one.dispose();
    watching = false;
  }
}

/** Tells the keys typed into a document from its other changes. */
class Watch implements vscode.Disposable {
  private readonly document: vscode.TextDocument;
  private readonly stray: StrayText;
  /** The text on disk, unless there was unsaved work. */
  private readonly cleanText: string | undefined;
  private wasSaved = false;
  private finished = false;
  /** Only the event that follows it says whether the user made it. */
  private latest: Step | undefined;
  private readonly listeners: vscode.Disposable;

  constructor(public editor: vscode.TextEditor) {
    const text = (this.document = editor.document).getText();
    const isScratch = this.document.languageId === scratchLanguage && this.document.isUntitled;
    this.cleanText = this.document.isDirty ? undefined : text;
    this.stray = new StrayText(isScratch ? "" : text);
    if (isScratch) this.stray.type({ rangeOffset: 0, rangeLength: 0, text });
    this.listeners = vscode.Disposable.from(
      vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
        if (document !== this.document || contentChanges.length === 0) return;
        this.settle();
        this.latest = { changes: contentChanges, cursors: this.editor.selections, maybeSidecar: isEditingForSidecar() };
      }),
      vscode.window.onDidChangeTextEditorSelection(({ textEditor, kind }) => {
        if (textEditor === this.editor) this.settle(kind === vscode.TextEditorSelectionChangeKind.Keyboard);
      }),
      vscode.workspace.onWillSaveTextDocument(({ document }) => (this.wasSaved ||= document === this.document)),
    );
  }

  dispose(): void {
    this.listeners.dispose();
  }

  /** Returns what was typed. Later keys are meant for the file. */
  finish(): string {
    this.settle();
    this.finished = true;
    return this.stray.typed(this.editor.selections.map(({ active }) => this.document.offsetAt(active)));
  }

  async restore(): Promise<void> {
    const { document } = this;
    if (this.stray.spans.length === 0) return;
    for (let attempt = 0; attempt < attempts; attempt++) {
      this.settle();
      const edit = new vscode.WorkspaceEdit();
      for (const { start, end, was } of this.stray.spans)
        edit.replace(document.uri, new vscode.Range(document.positionAt(start), document.positionAt(end)), was);
      if (await vscode.workspace.applyEdit(edit)) return this.tidyUp();
    }
    throw new Error(`What you typed is also in ${vscode.workspace.asRelativePath(document.uri)}. Take it out there.`);
  }

  private settle(byKeyboard = false): void {
    if (!this.latest) return;
    const { changes, cursors, maybeSidecar } = this.latest;
    this.latest = undefined;
    // A file that was read again is not dirty.
    const maybeOthers = maybeSidecar || !this.document.isDirty;
    const isUsers = (change: vscode.TextDocumentContentChangeEvent, cursor: vscode.Selection): boolean =>
      cursor.intersection(change.range) !== undefined &&
      (byKeyboard || this.stray.covers(change) || (!maybeOthers && looksLikeKey(change, cursor)));
    const typed = !this.finished && changes.some((change) => cursors.some((cursor) => isUsers(change, cursor)));
    for (const change of changes) {
      if (typed) this.stray.type(change);
      else this.stray.follow(change);
    }
  }

  /** Leaves the tab and the disk as they would be without the keys. */
  private async tidyUp(): Promise<void> {
    const { document } = this;
    if (document.isUntitled) {
      const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs).filter((tab) => shows(tab, document));
      if (document.languageId === scratchLanguage) await vscode.window.tabGroups.close(tabs, true);
    } else if (this.wasSaved) {
      // Auto save has written the keys to disk, and only the kind with a delay comes again by itself.
      if (vscode.workspace.getConfiguration("files", document).get("autoSave") !== "afterDelay") await document.save();
    } else if (document.getText() === this.cleanText && isAloneInFront(document)) {
      // Undo would do this too, but only with the focus in the editor.
      await vscode.commands.executeCommand("workbench.action.files.revert");
    }
  }
}

/** VS Code does not name the keyboard for every key, such as Backspace, Tab and Paste. */
function looksLikeKey(
  { range, rangeLength, text }: vscode.TextDocumentContentChangeEvent,
  cursor: vscode.Selection,
): boolean {
  return range.isEqual(cursor) || (text === "" && rangeLength <= 2);
}

function shows({ input }: vscode.Tab, { uri }: vscode.TextDocument): boolean {
  return input instanceof vscode.TabInputText && input.uri.toString() === uri.toString();
}

/** Revert File acts on whatever is in front by the time that it arrives, so there must be no other unsaved work. */
function isAloneInFront(document: vscode.TextDocument): boolean {
  const { all, activeTabGroup } = vscode.window.tabGroups;
  const otherTabs = all
    .flatMap((group) => group.tabs)
    .filter((tab) => tab !== activeTabGroup.activeTab && !shows(tab, document));
  const others = [...otherTabs, ...vscode.workspace.textDocuments.filter((other) => other !== document)];
  return (
    document.isDirty && vscode.window.activeTextEditor?.document === document && !others.some(({ isDirty }) => isDirty)
  );
}
