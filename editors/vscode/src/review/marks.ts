// The agent's changes inside a file: its lines coloured, with Keep and Revert above each.

import { effect } from "@preact/signals-core";
import * as vscode from "vscode";
import { section } from "../config";
import { setContext } from "../contextKeys";
import type { Ctx } from "../ctx";
import { locate, sameFile, scheme, sourceOf } from "../documents";
import { count, isMove, traitsOf } from "../labels";
import { isUnsavedElsewhere, remoteScheme } from "../machines/uris";
import type * as agent from "../protocol/generated";
import { oneLine } from "../text";
import type { HunkSet } from "./resolve";
import { isUndecided, scopeOfDiffInFront, undecidedIn, type Scope } from "./reviews";

interface Found {
  scope: Scope;
  review: agent.Review;
  change: agent.FileChange;
}

export class ReviewMarks implements vscode.CodeLensProvider, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.changed.event;
  private readonly added = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.addedForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
    rangeBehavior: vscode.DecorationRangeBehavior.ClosedClosed,
  });
  private readonly removed = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    borderWidth: "2px 0 0 0",
    borderStyle: "solid",
    borderColor: new vscode.ThemeColor("editorGutter.deletedBackground"),
    after: { color: new vscode.ThemeColor("editorCodeLens.foreground"), margin: "0 0 0 3ch", fontStyle: "italic" },
  });
  private readonly parts: vscode.Disposable;

  constructor(private readonly ctx: Ctx) {
    let front: vscode.Tab | undefined;
    const redraw = (): void => {
      this.changed.fire();
      void this.draw();
    };
    const followTabs = (): void => {
      const tab = vscode.window.tabGroups.activeTabGroup.activeTab;
      if (tab !== front) this.changed.fire(); // a lens takes no click while it is being replaced
      front = tab;
      void this.draw();
    };
    this.parts = vscode.Disposable.from(
      this.added,
      this.removed,
      vscode.languages.registerCodeLensProvider([{ scheme: "file" }, { scheme: remoteScheme }, { scheme }], this),
      ctx.reviews.onDidChange(redraw),
      vscode.window.onDidChangeVisibleTextEditors(followTabs),
      vscode.window.onDidChangeActiveTextEditor(followTabs),
      vscode.window.tabGroups.onDidChangeTabs(followTabs),
      { dispose: effect(() => setContext("undecided", ctx.reviews.undecidedFiles.value.length > 0)) },
    );
  }

  dispose(): void {
    this.parts.dispose();
  }

  async provideCodeLenses(document: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const source = sourceOf(document.uri);
    const found =
      !source || (source.kind === "review" && source.side === "after") ? await this.find(document) : undefined;
    if (!found) return [];
    return lensesOf(found, document).map(({ line, title, command, argument }) => {
      const range = document.validateRange(new vscode.Range(line - 1, 0, line - 1, 0));
      return new vscode.CodeLens(range, { title, command: command ?? "", arguments: [argument] });
    });
  }

  /** A file goes by the review in front if it is part of that, and else by what is undecided. */
  private async find(document: vscode.TextDocument): Promise<Found | undefined> {
    const [file, thread] = [locate(document.uri), this.ctx.threads.current.peek()];
    if (!file || !thread) return undefined;
    for (const scope of [scopeOfDiffInFront() ?? [], undecidedIn(thread)].flat()) {
      const review = await this.ctx.reviews.read(scope).catch(() => undefined);
      const change = review?.changes.find((one) => sameFile(one, file));
      if (review && change) return { scope, review, change };
    }
    return undefined;
  }

  private async draw(): Promise<void> {
    setContext("reviewing", scopeOfDiffInFront() !== undefined);
    if (!vscode.window.activeTextEditor) setContext("changedFile", false);
    for (const editor of vscode.window.visibleTextEditors) {
      const found = await this.find(editor.document);
      if (editor === vscode.window.activeTextEditor) {
        setContext("changedFile", Boolean(found && (!found.scope.undecided || isUndecided(found.change))));
      }
      // The side of a diff has no column, and colours of its own. Unsaved remote text keeps the marks that it has.
      if (editor.viewColumn === undefined || isUnsavedElsewhere(editor.document)) continue;
      const hunks = found?.change.hunks.filter(({ state }) => !state) ?? [];
      editor.setDecorations(
        this.added,
        hunks.flatMap((hunk) => ownLines(hunk, editor.document)),
      );
      const before = found?.change.before?.split(/\r?\n/) ?? [];
      editor.setDecorations(
        this.removed,
        hunks.flatMap((hunk) => replacedLines(hunk, before, editor.document)),
      );
    }
  }
}

function lineAt(document: vscode.TextDocument, line: number): vscode.Range {
  return document.lineAt(Math.min(line, document.lineCount) - 1).range;
}

function ownLines({ newStart, newLines, laterLines }: agent.Hunk, document: vscode.TextDocument): vscode.Range[] {
  const later = new Set(laterLines);
  const lines = Array.from({ length: newLines }, (_, index) => newStart + index);
  return lines.filter((line) => !later.has(line) && line <= document.lineCount).map((line) => lineAt(document, line));
}

function replacedLines(hunk: agent.Hunk, before: string[], document: vscode.TextDocument): vscode.DecorationOptions[] {
  const old = before.slice(hunk.oldStart - 1, hunk.oldStart - 1 + hunk.oldLines);
  if (old.length === 0) return [];
  const gist = old.length === 1 ? oneLine(old.join(""), 80) : count(old.length, "line");
  const contentText = hunk.newLines > 0 ? `was: ${gist}` : `removed above: ${gist}`;
  const hoverMessage = new vscode.MarkdownString().appendCodeblock(old.slice(0, 200).join("\n"), document.languageId);
  return [{ range: lineAt(document, hunk.newStart), hoverMessage, renderOptions: { after: { contentText } } }];
}

interface Lens {
  line: number;
  title: string;
  command?: string;
  argument?: object;
}

function lensesOf({ scope, review, change }: Found, document: vscode.TextDocument): Lens[] {
  const undecided = change.hunks.filter(({ state }) => !state);
  const shown = scope.undecided ? undecided : change.hunks;
  const top = shown[0]?.newStart;
  if (top === undefined) return [];
  if (isUnsavedElsewhere(document)) {
    return [{ line: 1, title: "Save to keep or revert the agent's changes", command: "workbench.action.files.save" }];
  }
  const verdict = (line: number, title: string, command: "keepHunk" | "revertHunk", hunks: agent.Hunk[]): Lens => {
    const argument: HunkSet = { ...scope, hunks: hunks.map(({ id }) => id) };
    return { line, title, command: `${section}.${command}`, argument };
  };
  const lenses = shown.flatMap((hunk): Lens[] => {
    const [line, what] = [hunk.newStart, isMove(change, hunk) ? " the move" : ""];
    if (hunk.state === "reverted")
      return [{ line, title: `Reverted${what}` }, verdict(line, "$(redo) Reapply", "keepHunk", [hunk])];
    return [
      hunk.state === "kept"
        ? { line, title: `Kept${what}` }
        : verdict(line, `$(check) Keep${what}`, "keepHunk", [hunk]),
      hunk.edited ? { line, title: "Edited since" } : verdict(line, `$(discard) Revert${what}`, "revertHunk", [hunk]),
    ];
  });
  if (undecided.length > 1) lenses.push(verdict(top, "Keep file", "keepHunk", undecided));
  if (undecided.length > 1 && !undecided.some(({ edited }) => edited))
    lenses.push(verdict(top, "Revert file", "revertHunk", undecided));
  lenses.push(...traitsOf(change).map((title) => ({ line: top, title })));
  if (vscode.window.tabGroups.activeTabGroup.activeTab?.input instanceof vscode.TabInputText) {
    const file = { environmentId: change.environmentId, uri: change.uri };
    lenses.push({ line: top, title: "Compare", command: `${section}.showChange`, argument: { ...scope, file } });
  }
  const others = review.changes.filter((other) => other !== change && isUndecided(other)).length;
  if (others > 0) lenses.push({ line: top, title: `Next file (${others} more)`, command: `${section}.nextFile` });
  return lenses;
}
