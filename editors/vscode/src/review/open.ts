// Shows the agent's changes: in a diff whose right side is the real file, or in that file itself.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { documentUri, locate, sameFile, showDiff, type Side } from "../documents";
import { editableUri } from "../machines/uris";
import { whileBusy } from "../notices";
import type { MachineFile } from "../panel/messages";
import type * as agent from "../protocol/generated";
import { isApplied, isUndecided, keyOf, type List, type Scope } from "./reviews";

/** Opens all the files of a review in one tab, or the one that is named. */
export async function openReview(ctx: Ctx, asked: Scope, file?: MachineFile): Promise<void> {
  const review = await whileBusy("Reading the changes", ctx.reviews.read(asked, true));
  const scope = asked.wholeThread ? asked : { threadId: asked.threadId, turnId: review.turnId };
  const changes = review.changes.filter((change) => (file ? sameFile(change, file) : isApplied(change)));
  const remarks = remarksOn(review, Boolean(file));
  if (remarks) ctx.notices.tell("warning", remarks);
  const [first] = changes;
  if (!first) {
    if (!remarks) ctx.notices.tell("info", "There are no changes to review.");
    return;
  }
  await ctx.reviews.refresh();
  if (changes.length === 1) return showDiff(first, (side) => sideUri(scope, review, first, side), "changed");
  await showList(ctx, scope, review);
}

/** VS Code cannot change a tab's list, so this opens it anew. That moves the cursor, so only the user may ask for it. */
export async function renewList(ctx: Ctx, scope: Scope): Promise<void> {
  await showList(ctx, scope, await ctx.reviews.read(scope));
  await ctx.reviews.refresh(); // an editor that loses the focus drops its request for lenses
}

/** Shows the files that differ in one tab, in place of any earlier one. With none left, it only closes that. */
async function showList(ctx: Ctx, scope: Scope, review: agent.Review): Promise<void> {
  const { tabGroups, activeTextEditor } = vscode.window;
  const [title, changes] = [titleOf(scope), review.changes.filter(isApplied)];
  const tabs = (): vscode.Tab[] =>
    tabGroups.all.flatMap((group) => group.tabs).filter((tab) => ctx.reviews.listIn(tab)?.title === title);
  const wasKept = tabs().some(({ isPreview }) => !isPreview);
  const inUse = activeTextEditor && locate(activeTextEditor.document.uri);
  const place = changes.find((change) => inUse && sameFile(change, inUse)) ?? changes.find(isUndecided);
  const first = (tabs().length > 0 ? place : undefined) ?? changes[0];
  if (first) {
    ctx.reviews.remember({ title, scope, files: filesOf(review) });
    // Unlike vscode.changes, this can start at a file, and then moves the focus before it returns, if at all.
    await vscode.commands.executeCommand("_workbench.openMultiDiffEditor", {
      title,
      resources: changes.map((change) => ({
        originalUri: change.kind === "add" && !change.before ? undefined : sideUri(scope, review, change, "before"),
        modifiedUri: sideUri(scope, review, change, "after"),
      })),
      reveal: { modifiedUri: sideUri(scope, review, first, "after") },
    });
  }
  const shown = first && tabs().find((tab) => tab === tabGroups.activeTabGroup.activeTab);
  if (first && !shown) return; // the user has gone on to another tab
  if (shown && wasKept) void vscode.commands.executeCommand("workbench.action.keepEditor");
  await tabGroups.close(
    tabs().filter((tab) => tab !== shown),
    true,
  );
}

export function isOutdated({ files }: List, review: agent.Review): boolean {
  return files.join("\n") !== filesOf(review).join("\n");
}

function filesOf({ changes }: agent.Review): string[] {
  return changes.filter(isApplied).map(keyOf).sort();
}

function titleOf({ turnId, undecided }: Scope): string {
  if (turnId) return `Changes of turn ${turnId.slice(0, 4)}`;
  return undecided ? "Undecided changes" : "Changes of the thread";
}

function isEditable({ unreached = [] }: agent.Review, change: agent.FileChange): boolean {
  const exists = change.kind === "update" || (change.kind === "add") === (change.hunks[0]?.state !== "reverted");
  return exists && !change.binary && !unreached.includes(change.environmentId);
}

function sideUri(scope: Scope, review: agent.Review, change: agent.FileChange, side: Side): vscode.Uri {
  const { environmentId, uri } = change;
  if (side === "after" && isEditable(review, change)) return editableUri(change);
  const { threadId, turnId = "", undecided = false } = scope;
  return documentUri({ kind: "review", threadId, turnId, undecided, environmentId, uri, side });
}

/** Says what no diff shows. */
function remarksOn({ layout = [], gaps = [], unreached = [] }: agent.Review, ofOneFile: boolean): string {
  const others = [
    ...layout.map(({ path, environmentId, what }) => `${path} on ${environmentId}: ${what}.`),
    ...gaps.map(({ path, environmentId, reason }) => `${path} on ${environmentId} is not covered, because ${reason}.`),
  ];
  const down = unreached.map((id) => `${id} does not answer, so its files are shown as the agent left them.`);
  return [...down, ...(ofOneFile ? [] : others)].join("\n");
}

/** Opens the real file at a line, or at its first undecided change. */
export async function showChanged(ctx: Ctx, scope: Scope, file: MachineFile, line?: number): Promise<void> {
  const review = await whileBusy("Reading the changes", ctx.reviews.read(scope));
  const change = review.changes.find((one) => sameFile(one, file));
  if (!change || !isEditable(review, change)) return openReview(ctx, scope, file);
  const at = (line ?? change.hunks.find(({ state }) => !state)?.newStart ?? 1) - 1;
  await vscode.window.showTextDocument(editableUri(change), { selection: new vscode.Range(at, 0, at, 0) });
}

/** Goes to the next undecided change or file, and after the last to the first. */
export async function showNext(ctx: Ctx, unit: "change" | "file"): Promise<void> {
  const scope = ctx.reviews.scopeInFront(await ctx.threadParams());
  const { changes } = await ctx.reviews.read(scope);
  const editor = vscode.window.activeTextEditor;
  const shown = editor && locate(editor.document.uri);
  const index = changes.findIndex((change) => shown && sameFile(change, shown));
  const cursor = (editor?.selection.active.line ?? 0) + 1;
  const below = changes[index]?.hunks.find(({ state, newStart }) => !state && newStart > cursor);
  if (unit === "change" && shown && below) return showChanged(ctx, scope, shown, below.newStart);
  const next = [...changes.slice(index + 1), ...changes.slice(0, index + 1)].find(isUndecided);
  if (!next) throw new Error("No change is left to keep or revert.");
  await (scope.undecided ? showChanged(ctx, scope, next) : openReview(ctx, scope, next));
}
