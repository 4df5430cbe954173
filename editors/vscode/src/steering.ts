// Messages that were sent during a turn and have yet to join it.

import { signal } from "@preact/signals-core";
import type { Drafts } from "./drafts";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";

interface Message {
  threadId: string;
  text: string;
  attachments: agent.Input[];
}

export class Steering {
  /** Those that the sidecar has accepted, with the id that each will have as an item. */
  readonly waiting = signal<(Message & { itemId: string | undefined })[]>([]);
  /** For each unanswered request, the items that have started since. Its own may be among them. */
  private readonly unanswered = new Set<Set<string | undefined>>();

  constructor(sidecar: Sidecar, drafts: Drafts) {
    sidecar.on("agent/item/started", ({ item }) => {
      if (item.type !== "userMessage") return;
      for (const started of this.unanswered) started.add(item.id);
      this.waiting.value = this.waiting.peek().filter(({ itemId }) => itemId !== item.id);
    });
    sidecar.onDidStop(() => {
      for (const { threadId, text, attachments } of this.waiting.peek().toReversed()) {
        drafts.putBack(threadId, text, attachments);
      }
      this.waiting.value = [];
    });
  }

  async track(message: Message, request: Promise<agent.TurnResult>): Promise<void> {
    const started = new Set<string | undefined>();
    this.unanswered.add(started);
    try {
      const { itemId } = await request;
      if (!started.has(itemId)) this.waiting.value = [...this.waiting.peek(), { ...message, itemId }];
    } finally {
      this.unanswered.delete(started);
    }
  }
}
