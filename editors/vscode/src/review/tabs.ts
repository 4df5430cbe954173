// Keeps a review's tab listing the files that differ. VS Code cannot change that list, and a tab that is opened
// anew takes the focus, perhaps to another file. So this happens unasked only while the user is idle in the panel.

import { effect } from "@preact/signals-core";
import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import type { Panel } from "../panel/panel";
import { messageOf } from "../text";
import { isOutdated, renewList } from "./open";

export function followReviewTabs(ctx: Ctx, panel: Panel): vscode.Disposable {
  const { tabGroups } = vscode.window;
  let following = Promise.resolve();

  const follow = async (): Promise<void> => {
    const tab = tabGroups.activeTabGroup.activeTab;
    const list = tab && ctx.reviews.listIn(tab);
    // A review that cannot be read says so when it is next used.
    const review = list && (await ctx.reviews.read(list.scope).catch(() => undefined));
    // VS Code replaces its objects for tabs now and then, so they are told apart by name.
    const outdated = !!review && isOutdated(list, review) && tab.label === tabGroups.activeTabGroup.activeTab?.label;
    void vscode.commands.executeCommand("setContext", `${section}.outdatedList`, outdated);
    if (outdated && panel.isIdle.peek()) await renewList(ctx, list.scope, review, (show) => panel.keepingFocus(show));
  };
  const followSoon = (): void => {
    following = following.then(follow).catch((error: unknown) => ctx.notices.tell("error", messageOf(error)));
  };

  return vscode.Disposable.from(
    ctx.reviews.onDidChange(followSoon),
    tabGroups.onDidChangeTabs(followSoon),
    tabGroups.onDidChangeTabGroups(followSoon),
    { dispose: effect(() => (panel.isIdle.value ? followSoon() : undefined)) },
  );
}
