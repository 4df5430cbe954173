// The threads that were left, by this window or an earlier client, while they had work of their own.

import { signal } from "@preact/signals-core";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import type { Store } from "./store";
import type { Threads } from "./threads";

export class Background {
  /** Each stays until it is shown or dismissed, so that its outcome is seen. */
  readonly threads = signal<agent.Summary[]>([]);
  private readonly ids = new Set<string>();
  /** How each one's latest turn ended, which a list does not say of another sidecar's thread. */
  private readonly outcomes = new Map<string, agent.Status>();
  private readonly name: string;
  private lastListing = 0;

  constructor(
    private readonly sidecar: Sidecar,
    private readonly shown: Threads,
    private readonly store: Store,
  ) {
    this.name = `${store.workspace}.background`;
    const follow = ({ threadId }: agent.ThreadParams): void => void (this.ids.has(threadId) && this.list());
    sidecar.on("agent/turn/completed", (turn) => {
      this.outcomes.set(turn.threadId, turn.status);
      follow(turn);
    });
    sidecar.on("agent/thread/stale", ({ threadId }) => void (this.ids.has(threadId) && this.attach(threadId)));
    sidecar.on("agent/thread/changed", follow);
    for (const method of ["agent/item/updated", "agent/item/completed"] as const) {
      sidecar.on(method, (event) => event.item.type === "command" && follow(event));
    }
    // The stored ids stay, for the next sidecar to pick up.
    sidecar.onDidStop(() => {
      this.ids.clear();
      this.threads.value = [];
    });
    shown.onDidOpen(({ threadId }) => this.delete(threadId));
    shown.onDidLeaveWorking((threadId) => this.add(threadId));
  }

  /** Follows this workspace's threads that work on with no client. The window before a reload may still count as one. */
  async pickUp(): Promise<void> {
    const kept = this.store.readJson<string[]>(this.name) ?? [];
    const { threads } = await this.sidecar.request("agent/thread/list", { limit: 500 });
    for (const { threadId, activity, clients } of threads) {
      const isLeft = activity && (kept.includes(threadId) || (activity !== "open" && !clients));
      if (isLeft && !this.shown.isCurrent(threadId)) await this.attach(threadId);
    }
    this.save();
  }

  /** Lets go of a thread whose work is over. */
  async dismiss(threadId: string): Promise<void> {
    if (this.threads.peek().some((thread) => thread.threadId === threadId && thread.status === "running")) return;
    if (await this.shown.closeIfIdle({ threadId })) this.delete(threadId);
  }

  delete(threadId: string): void {
    if (this.ids.delete(threadId)) this.save();
    this.threads.value = this.threads.peek().filter((thread) => thread.threadId !== threadId);
  }

  private attach(threadId: string): Promise<void> {
    return this.shown.follow(threadId).then(
      () => this.add(threadId),
      () => this.delete(threadId), // it has just been deleted, or taken by a client that does not share
    );
  }

  private add(threadId: string): void {
    this.ids.add(threadId);
    this.save();
    void this.list();
  }

  private save(): void {
    this.store.writeJson(this.name, this.ids.size > 0 ? [...this.ids] : undefined);
  }

  private async list(): Promise<void> {
    const listing = ++this.lastListing;
    const listed = await this.sidecar.request("agent/thread/list", { all: true, limit: 500 }).catch(() => undefined);
    if (listed && listing === this.lastListing) {
      this.threads.value = listed.threads
        .filter(({ threadId }) => this.ids.has(threadId))
        .map((thread) => ({
          status:
            thread.activity && thread.activity !== "open"
              ? "running"
              : (this.outcomes.get(thread.threadId) ?? "completed"),
          ...thread,
        }));
    }
  }
}
