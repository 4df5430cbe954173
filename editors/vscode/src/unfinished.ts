// What the model had said when the sidecar died. A thread stores an answer only once it is whole.

import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import type { Store } from "./store";

interface Answer extends agent.TurnRef {
  item: agent.Item & { text: string };
}

export class Unfinished {
  private readonly streaming = new Map<string, Answer>();

  constructor(
    sidecar: Sidecar,
    private readonly store: Store,
  ) {
    sidecar.on("agent/item/started", ({ item, ...turn }) => {
      if (item.type !== "agentMessage") return;
      this.streaming.set(item.id, { ...turn, item: { text: "", ...item, status: "interrupted" } });
    });
    sidecar.on("agent/item/delta", ({ itemId, text }) => {
      const answer = this.streaming.get(itemId);
      if (answer) answer.item.text += text;
    });
    sidecar.on("agent/item/completed", ({ item }) => this.streaming.delete(item.id));
    sidecar.onDidStop(({ crash }) => {
      for (const answer of crash ? this.streaming.values() : []) {
        store.writeJson(`${answer.threadId}.unfinished`, [...this.stored(answer.threadId), answer]);
      }
      this.streaming.clear();
    });
  }

  addTo(snapshot: agent.Snapshot): agent.Snapshot {
    const answers = this.stored(snapshot.threadId);
    const turns = snapshot.turns.map((turn) => {
      const lost = answers.filter(
        ({ turnId, item }) => turnId === turn.turnId && !turn.items.some(({ id }) => id === item.id),
      );
      return { ...turn, items: [...turn.items, ...lost.map(({ item }) => item)] };
    });
    return { ...snapshot, turns };
  }

  delete(threadId: string): void {
    this.store.writeJson(`${threadId}.unfinished`, undefined);
  }

  private stored(threadId: string): Answer[] {
    return this.store.readJson<Answer[]>(`${threadId}.unfinished`) ?? [];
  }
}
