// The reviews that are in use, kept in step with the agent's edits and the user's.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import { locate, sameFile, sourceOf, type Documents, type Source } from "../documents";
import { isDown, pathOf } from "../labels";
import type { ChangedFile, MachineFile, View } from "../panel/messages";
import type * as agent from "../protocol/generated";
import type { Sidecar } from "../sidecar";
import type { Threads } from "../threads";

/** Which changes a review is of: one turn's, the thread's, or those of the thread that await a verdict. */
export type Scope = agent.ReviewReadParams;

/** A burst of keystrokes or of edits is followed once. */
const pauseMs = 200;

export function undecidedIn({ threadId }: agent.ThreadParams): Scope {
  return { threadId, wholeThread: true, undecided: true };
}

export function scopeOf({ threadId, turnId, undecided }: Extract<Source, { kind: "review" }>): Scope {
  return turnId ? { threadId, turnId } : { threadId, wholeThread: true, undecided: undecided ?? false };
}

export function scopeOfDiffInFront(): Scope | undefined {
  const { input } = vscode.window.tabGroups.activeTabGroup.activeTab ?? {};
  const source = input instanceof vscode.TabInputTextDiff ? sourceOf(input.original) : undefined;
  return source?.kind === "review" ? scopeOf(source) : undefined;
}

export function isUndecided({ hunks }: agent.FileChange): boolean {
  return hunks.some(({ state }) => !state);
}

export function isApplied({ hunks }: agent.FileChange): boolean {
  return hunks.some(({ state }) => state !== "reverted");
}

export function keyOf({ environmentId, uri }: MachineFile): string {
  return `${environmentId}:${pathOf(uri)}`;
}

export class Reviews implements vscode.Disposable {
  readonly undecidedFiles = signal<ChangedFile[]>([]);
  readonly latest = signal<View["latestReview"]>(null);
  private readonly cache = new Map<string, Promise<agent.Review>>();
  /** Every file that has been in a review. Undo in the editor can bring a reverted change back. */
  private readonly seen = new Set<string>();
  private timer: NodeJS.Timeout | undefined;
  private refreshing = Promise.resolve();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  private readonly listeners = vscode.Disposable.from(
    vscode.workspace.onDidChangeTextDocument(({ document }) => this.follow(document)),
    vscode.workspace.onDidSaveTextDocument((document) => this.follow(document)),
    vscode.workspace.onDidOpenTextDocument((document) => this.follow(document)),
    vscode.window.onDidChangeWindowState(({ focused }) => focused && this.seen.size > 0 && this.refreshSoon()),
  );

  constructor(
    private readonly sidecar: Sidecar,
    private readonly threads: Threads,
    private readonly documents: Documents,
  ) {
    sidecar.on("agent/files/changed", () => this.refreshSoon());
    sidecar.on("agent/item/completed", ({ item }) => (item.changes ?? item.type === "undo") && this.refreshSoon());
    sidecar.on(
      "agent/environment/changed",
      ({ status }) => (status === "ready" || isDown(status)) && this.refreshSoon(),
    );
    threads.onDidOpen(() => {
      this.undecidedFiles.value = [];
      this.refreshSoon();
    });
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.listeners.dispose();
  }

  /** With `fresh`, it asks the sidecar even if nothing seems to have changed. */
  read(scope: Scope, fresh = false): Promise<agent.Review> {
    const key = [scope.threadId, scope.turnId, scope.wholeThread, scope.undecided].join();
    const known = fresh ? undefined : this.cache.get(key);
    if (known) return known;
    const review = this.sidecar.request("agent/review/read", scope);
    this.cache.set(key, review);
    review.then(
      ({ changes }) => changes.forEach((change) => this.seen.add(keyOf(change))),
      () => this.cache.delete(key),
    );
    return review;
  }

  async resolve(verdict: agent.ReviewResolveParams): Promise<void> {
    await this.sidecar.request("agent/review/resolve", verdict).finally(() => this.refresh());
  }

  async textOf(source: Extract<Source, { kind: "review" }>): Promise<string> {
    const change = (await this.read(scopeOf(source))).changes.find((one) => sameFile(one, source));
    if (change)
      return change.binary ? "This file is not text, so its content is not shown.\n" : (change[source.side] ?? "");
    // Nothing of the agent's is left in it, so the two sides must be alike.
    const { threadId, environmentId, uri: path } = source;
    return (
      (await this.sidecar.request("agent/file/read", { threadId, environmentId, path }).catch(() => undefined))?.text ??
      ""
    );
  }

  async refresh(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.cache.clear();
    const threadId = this.threads.current.peek()?.threadId;
    if (!threadId) return;
    this.documents.refresh(({ kind }) => kind === "review");
    this.changed.fire();
    // A thread that has changed nothing has no latest review. Any other failure shows when one is opened.
    const reading = this.read(undecidedIn({ threadId }));
    const [undecided, latest] = await Promise.all(
      [reading, this.read({ threadId })].map((review) => review.catch(() => undefined)),
    );
    if (!this.threads.isCurrent(threadId)) return;
    this.latest.value = latest ? { turnId: latest.turnId, files: latest.changes.filter(isApplied).length } : null;
    this.undecidedFiles.value = (undecided?.changes ?? [])
      .filter(isUndecided)
      .map(({ environmentId, uri, path, added, removed }) => ({ environmentId, uri, path, added, removed }));
  }

  private refreshSoon(): void {
    // Each waits for the one before, so that a slow machine gets no pile of them.
    this.timer ??= setTimeout(() => void (this.refreshing = this.refreshing.then(() => this.refresh())), pauseMs);
  }

  private follow({ uri }: vscode.TextDocument): void {
    const file = !sourceOf(uri) && locate(uri);
    if (file && this.seen.has(keyOf(file))) this.refreshSoon();
  }
}
