// The threads that were left while they had work of their own.

import { signal } from "@preact/signals-core";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import type { Threads } from "./threads";

export class Background {
  /** Each stays until it is shown or dismissed, so that its outcome is seen. */
  readonly threads = signal<agent.Summary[]>([]);
  private readonly ids = new Set<string>();
  private lastListing = 0;

  constructor(
    private readonly sidecar: Sidecar,
    private readonly shown: Threads,
  ) {
    const follow = ({ threadId }: agent.ThreadParams): void => void (this.ids.has(threadId) && this.list());
    sidecar.on("agent/turn/completed", follow);
    sidecar.on("agent/thread/changed", follow);
    for (const method of ["agent/item/updated", "agent/item/completed"] as const) {
      sidecar.on(method, (event) => event.item.type === "command" && follow(event));
    }
    sidecar.onDidStop(() => this.ids.forEach((threadId) => this.delete(threadId)));
    shown.onDidOpen(({ threadId }) => this.delete(threadId));
    shown.onDidLeaveWorking((threadId) => {
      this.ids.add(threadId);
      void this.list();
    });
  }

  /** Lets go of a thread whose work is over. */
  async dismiss(threadId: string): Promise<void> {
    if (this.threads.peek().some((thread) => thread.threadId === threadId && thread.status === "running")) return;
    if (await this.shown.closeIfIdle({ threadId })) this.delete(threadId);
  }

  delete(threadId: string): void {
    this.ids.delete(threadId);
    this.threads.value = this.threads.peek().filter((thread) => thread.threadId !== threadId);
  }

  private async list(): Promise<void> {
    const listing = ++this.lastListing;
    const listed = await this.sidecar.request("agent/thread/list", { all: true, limit: 500 }).catch(() => undefined);
    if (listed && listing === this.lastListing) {
      this.threads.value = listed.threads.filter(({ threadId }) => this.ids.has(threadId));
    }
  }
}
