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
  /** Those that the sidecar has accepted. */
  readonly waiting = signal<Message[]>([]);
  /** Those too, and the ones on their way, which may join before they are answered. */
  private readonly sent = new Set<Message>();

  constructor(sidecar: Sidecar, drafts: Drafts) {
    sidecar.on("agent/item/started", ({ threadId, item }) => {
      if (item.type !== "userMessage") return;
      const joined = [...this.sent].find((sent) => sent.threadId === threadId && sent.text === (item.text ?? ""));
      if (joined) this.forget(joined);
    });
    sidecar.onDidStop(() => {
      for (const { threadId, text, attachments } of this.waiting.peek().toReversed()) {
        drafts.putBack(threadId, text, attachments);
      }
      this.sent.clear();
      this.waiting.value = [];
    });
  }

  async track(message: Message, request: Promise<unknown>): Promise<void> {
    this.sent.add(message);
    try {
      await request;
    } catch (error) {
      this.forget(message);
      throw error;
    }
    if (this.sent.has(message)) this.waiting.value = [...this.waiting.peek(), message];
  }

  private forget(message: Message): void {
    this.sent.delete(message);
    this.waiting.value = this.waiting.peek().filter((other) => other !== message);
  }
}
