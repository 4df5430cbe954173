// Notes whether anything runs, so that the next window picks it up even with its panel closed.

import type { Sidecar } from "./sidecar";
import type { Store } from "./store";
import type { Threads } from "./threads";

export class Work {
  /** Whether the last window of this workspace closed with a turn or a command running. */
  readonly wasLeft: boolean;
  private readonly name: string;
  /** The ids of turns and of commands' items. */
  private readonly running = new Set<string>();

  constructor(
    sidecar: Sidecar,
    threads: Threads,
    private readonly store: Store,
  ) {
    this.name = `${store.workspace}.working`;
    this.wasLeft = store.read(this.name) !== "";
    store.write(this.name, "");

    sidecar.on("agent/turn/started", ({ turnId }) => this.note(turnId, true));
    sidecar.on("agent/turn/completed", ({ turnId }) => this.note(turnId, false));
    sidecar.on("agent/item/started", ({ item }) => item.command && this.note(item.id, true));
    sidecar.on("agent/item/completed", ({ item }) => this.note(item.id, false));
    sidecar.onDidStop(() => this.running.clear());
    threads.onDidAttach(({ turns }) => {
      for (const { turnId, status, items } of turns) {
        this.note(turnId, status === "running");
        for (const item of items) if (item.command) this.note(item.id, item.status === "running");
      }
    });
  }

  private note(id: string, runs: boolean): void {
    const wasIdle = this.running.size === 0;
    if (runs) this.running.add(id);
    else this.running.delete(id);
    if (wasIdle !== (this.running.size === 0)) this.store.write(this.name, wasIdle ? "yes" : "");
  }
}
