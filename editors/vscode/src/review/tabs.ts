// Keeps a review's tab listing the files that differ. VS Code cannot change that list, and a tab that
// is opened anew takes the focus. So this waits for a moment at which no key can go astray.

import { effect } from "@preact/signals-core";
import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import type { Panel } from "../panel/panel";
import { messageOf } from "../text";
import { isOutdated, renewList } from "./open";

/** Ctrl+Z is often pressed several times, and the next must not land in another file. */
const undoPauseMs = 1000;

export function followReviewTabs(ctx: Ctx, panel: Panel): vscode.Disposable {
  const { tabGroups } = vscode.window;
  // VS Code replaces its objects for tabs now and then, so they are told apart by name.
  const inFront = (): string | undefined => tabGroups.activeTabGroup.activeTab?.label;
  let front = inFront();
  let afterUndo: NodeJS.Timeout | undefined;
  let renewing = Promise.resolve();

  /** `inTab` is for when the user has just acted on the review. Otherwise the focus may be anywhere, as in a terminal. */
  const renew = async (inTab: boolean): Promise<void> => {
    const tab = tabGroups.activeTabGroup.activeTab;
    const list = tab && ctx.reviews.listIn(tab);
    // A review that cannot be read says so when it is next used.
    const review = list && (await ctx.reviews.read(list.scope).catch(() => undefined));
    if (!review || !isOutdated(list, review) || tab.label !== inFront()) return;
    if (panel.isIdle.peek()) await renewList(ctx, list.scope, review, (show) => panel.keepingFocus(show));
    else if (inTab && !panel.hasFocus.peek()) await renewList(ctx, list.scope, review);
  };
  const renewSoon = (inTab: boolean): void => {
    renewing = renewing.then(() => renew(inTab)).catch((error: unknown) => ctx.notices.tell("error", messageOf(error)));
  };
  const followFront = (): void => {
    if (front !== inFront()) renewSoon(true);
    front = inFront();
  };

  return vscode.Disposable.from(
    ctx.reviews.onDidChange(() => renewSoon(false)),
    ctx.reviews.onDidDecide(() => renewSoon(true)),
    tabGroups.onDidChangeTabs(followFront),
    tabGroups.onDidChangeTabGroups(followFront),
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges, reason }) => {
      if (contentChanges.length === 0 || document !== vscode.window.activeTextEditor?.document) return;
      clearTimeout(afterUndo);
      if (reason) afterUndo = setTimeout(() => renewSoon(true), undoPauseMs);
    }),
    { dispose: effect(() => (panel.isIdle.value ? renewSoon(false) : undefined)) },
    { dispose: () => clearTimeout(afterUndo) },
  );
}
