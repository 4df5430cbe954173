// The tab that shows all the files of a review. VS Code's own tab for several diffs would not do:
// its list of files is fixed, and it takes the focus into a real file at a moment of its own choosing.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import { count } from "../labels";
import { loadPage } from "../panel/html";
import type * as agent from "../protocol/generated";
import { messageOf } from "../text";
import { outlineOf, remarksOn, type FromReview, type Outline, type ToReview } from "./outline";
import { isApplied, type Scope } from "./reviews";

const viewType = `${section}.review`;

interface Tab {
  panel: vscode.WebviewPanel;
  scope: Scope;
  /** What its page was last sent. */
  sent?: string | undefined;
}

export class ReviewPage implements vscode.Disposable {
  private tab: Tab | undefined;
  /** Counts the drawings, so that a slow one does not replace a later one. */
  private drawings = 0;
  private readonly parts: vscode.Disposable;

  constructor(private readonly ctx: Ctx) {
    this.parts = vscode.Disposable.from(
      ctx.reviews.onDidChange(() => void this.draw()),
      vscode.window.registerWebviewPanelSerializer(viewType, {
        deserializeWebviewPanel: async (panel, scope: Scope | undefined) => {
          if (!scope || this.tab) return void panel.dispose();
          await ctx.thread().catch(() => undefined); // the page will say why it cannot be read
          this.adopt(panel, scope);
        },
      }),
    );
  }

  dispose(): void {
    this.parts.dispose();
  }

  /** Its scope, if it is the tab in front. */
  get inFront(): Scope | undefined {
    const { input } = vscode.window.tabGroups.activeTabGroup.activeTab ?? {};
    return input instanceof vscode.TabInputWebview && input.viewType.endsWith(viewType) ? this.tab?.scope : undefined;
  }

  async show(scope: Scope, preserveFocus: boolean): Promise<void> {
    if (this.tab) {
      this.tab.scope = scope;
      this.tab.panel.reveal(undefined, preserveFocus);
    } else {
      const place = { viewColumn: vscode.ViewColumn.Active, preserveFocus };
      const options = { retainContextWhenHidden: true, enableFindWidget: true };
      this.adopt(vscode.window.createWebviewPanel(viewType, titleOf(scope), place, options), scope);
    }
    await this.draw();
  }

  goToNext(unit: "change" | "file"): void {
    this.post({ type: "next", unit });
  }

  resolveFocused(state: agent.HunkState): void {
    this.post({ type: "resolve", state });
  }

  private adopt(panel: vscode.WebviewPanel, scope: Scope): void {
    const tab: Tab = (this.tab = { panel, scope });
    panel.onDidDispose(() => this.tab === tab && (this.tab = undefined));
    panel.webview.onDidReceiveMessage((message: FromReview) => this.answer(tab, message));
    loadPage(panel.webview, this.ctx.extension.extensionUri, "review");
  }

  private answer(tab: Tab, message: FromReview): unknown {
    const run = (command: string, more: object): unknown =>
      vscode.commands.executeCommand(`${section}.${command}`, { ...tab.scope, ...more });
    switch (message.type) {
      case "ready":
        tab.sent = undefined;
        return this.draw();
      case "typed":
        return run("typeIntoComposer", { key: message.key });
      case "resolveHunk":
        return run(message.state === "kept" ? "keepHunk" : "revertHunk", { hunks: [message.id] });
      case "resolveAll":
        return run(message.state === "kept" ? "keepAll" : "revertAll", { file: message.file });
      case "open":
        return run("showChange", { file: message.file, line: message.line });
    }
  }

  private async draw(): Promise<void> {
    const [tab, drawing] = [this.tab, ++this.drawings];
    if (!tab) return;
    const current = this.ctx.threads.current.peek();
    if (current && current.threadId !== tab.scope.threadId) return void tab.panel.dispose();
    const outline = await this.read(tab.scope);
    const text = JSON.stringify(outline);
    if (drawing !== this.drawings || tab !== this.tab || text === tab.sent) return;
    tab.sent = text;
    tab.panel.title = outline.summary ? `${titleOf(outline.scope)} (${outline.summary})` : titleOf(outline.scope);
    this.post({ type: "outline", outline });
  }

  private async read(scope: Scope): Promise<Outline> {
    const environments = this.ctx.environments.peek();
    try {
      const review = await this.ctx.reviews.read(scope);
      const summary = count(review.changes.filter(isApplied).length, "file");
      return { scope, environments, summary, remarks: remarksOn(review), files: outlineOf(review) };
    } catch (error) {
      return { scope, environments, summary: "", remarks: [messageOf(error)], files: [] };
    }
  }

  private post(message: ToReview): void {
    void this.tab?.panel.webview.postMessage(message);
  }
}

function titleOf({ turnId, undecided }: Scope): string {
  if (turnId) return `Changes of turn ${turnId.slice(0, 4)}`;
  return undecided ? "Undecided changes" : "Changes of the thread";
}
