// Which thread this window shows.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import type { ModelChoice } from "./modelChoice";
import type * as agent from "./protocol/generated";
import { refusalOf, type Sidecar } from "./sidecar";
import type { Store } from "./store";

export class Threads {
  readonly current = signal<agent.State | null>(null);
  /** Unlike `current`, it outlasts a crash, as the transcript on show does. */
  readonly shownId = signal<string | undefined>(undefined);
  /** The thread whose subagent is on show. It stays open meanwhile. */
  readonly parent = signal<agent.State | null>(null);
  private readonly attached = new vscode.EventEmitter<agent.Snapshot>();
  private readonly left = new vscode.EventEmitter<string>();
  private readonly opened = new vscode.EventEmitter<agent.Snapshot>();

  /** Fires in step with the sidecar's events: those after it are not in the snapshot. */
  readonly onDidOpen = this.opened.event;
  /** As `onDidOpen`, but also for a thread that is followed without being shown. */
  readonly onDidAttach = this.attached.event;
  /** Fires with the id of a thread that is no longer shown, but stays open because it has work of its own. */
  readonly onDidLeaveWorking = this.left.event;

  constructor(
    private readonly sidecar: Sidecar,
    private readonly store: Store,
    private readonly model: ModelChoice,
  ) {
    sidecar.on("agent/thread/changed", (state) => {
      if (this.isCurrent(state.threadId)) this.current.value = state;
      if (this.parent.peek()?.threadId === state.threadId) this.parent.value = state;
    });
    sidecar.onDidStop(() => (this.current.value = this.parent.value = null));
  }

  /** The thread last shown in this workspace, whether or not it is open. */
  get lastId(): string | undefined {
    return this.store.read(`${this.store.workspace}.thread`) || undefined;
  }

  isCurrent(threadId: string): boolean {
    return this.current.peek()?.threadId === threadId;
  }

  /** Carries on where the workspace left off. */
  async restore(): Promise<void> {
    const threadId = this.current.peek()?.threadId ?? this.lastId;
    if (!threadId) return this.start();
    try {
      await this.resume(threadId);
    } catch (error) {
      if (refusalOf(error)?.kind !== "notFound") throw error;
      await this.start();
    }
  }

  async start(worktree = false): Promise<void> {
    const start = (settings: agent.Update): Promise<agent.State> =>
      this.sidecar.request("agent/thread/start", { settings, worktree });
    const picked = await this.model.picked();
    // What was picked may have left config.toml since.
    const state = await (picked ? start(picked).catch(() => start({})) : start({}));
    await this.show({ ...state, turns: [], more: false });
  }

  async resume(threadId: string): Promise<void> {
    const parent = this.isCurrent(threadId) ? this.parent.peek() : null;
    await this.show(await this.sidecar.request("agent/thread/resume", { threadId }), parent);
  }

  /** Shows the thread of one of the current thread's subagents. */
  async showSubagent(threadId: string): Promise<void> {
    const snapshot = await this.sidecar.request("agent/thread/resume", { threadId });
    await this.show(snapshot, this.parent.peek() ?? this.current.peek());
  }

  /** Gets a thread's events and approvals, without showing it. */
  async follow(threadId: string): Promise<void> {
    this.attached.fire(await this.sidecar.request("agent/thread/resume", { threadId }));
  }

  async fork(from: agent.TurnParams): Promise<void> {
    await this.show(await this.sidecar.request("agent/thread/fork", from));
  }

  /** Returns the message that was taken back. */
  async rewind(to: agent.ThreadRewindParams): Promise<agent.Input[]> {
    const { input, undo: _undo, ...snapshot } = await this.sidecar.request("agent/thread/rewind", to);
    await this.show(snapshot);
    return input;
  }

  private async show(snapshot: agent.Snapshot, parent: agent.State | null = null): Promise<void> {
    const subagent = this.parent.peek() && this.current.peek();
    const previous = this.parent.peek() ?? this.current.peek();
    const mainId = (parent ?? snapshot).threadId;
    const { turns: _turns, more: _more, ...state } = snapshot;

    this.parent.value = parent;
    this.current.value = state;
    this.shownId.value = state.threadId;
    this.attached.fire(snapshot);
    this.opened.fire(snapshot);
    this.store.write(`${this.store.workspace}.thread`, mainId);
    // While its parent's turn runs, a subagent is that turn's to close.
    if (subagent && !previous?.activeTurnId && !this.isCurrent(subagent.threadId)) await this.closeIfIdle(subagent);
    if (previous && previous.threadId !== mainId && !(await this.closeIfIdle(previous))) {
      this.left.fire(previous.threadId);
    }
  }

  /** Frees a thread for other windows, unless that would end work of its own. */
  async closeIfIdle({
    threadId,
    activeTurnId,
    forwards = [],
  }: Pick<agent.State, "threadId" | "activeTurnId" | "forwards">): Promise<boolean> {
    if (activeTurnId || forwards.length > 0) return false;
    const listed = await this.sidecar.request("agent/terminal/list", { threadId }).catch((error: unknown) => {
      if (refusalOf(error)?.kind !== "notFound") throw error;
    });
    if (!listed) return true; // another client has deleted it
    if (listed.terminals.length > 0 || this.isCurrent(threadId)) return false;
    await this.sidecar.request("agent/thread/close", { threadId });
    return true;
  }
}
