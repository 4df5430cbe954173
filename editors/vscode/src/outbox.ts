// Messages on their way into a turn. Each is stored until its item appears, so that no crash loses it.

import { signal } from "@preact/signals-core";
import type { Drafts } from "./drafts";
import { editorView } from "./editorView";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import type { Store } from "./store";

export interface Message {
  threadId: string;
  text: string;
  attachments: agent.Input[];
}

interface Sent extends Message {
  /** It was sent during a turn, and so may wait long. */
  steers: boolean;
  /** The id that it will have as an item, once the sidecar has accepted it. */
  itemId?: string | undefined;
  turnId?: string;
  /** Its sidecar has stopped. Whether it got into the thread shows when that is opened again. */
  stranded?: boolean;
}

const keptPrompts = 100;

export class Outbox {
  readonly sent = signal<Sent[]>([]);
  /** The words of this window's messages, the latest last. They are not stored, since they may hold a secret. */
  readonly prompts = signal<string[]>([]);
  /** For each unanswered request, the items that have started and the turns that have ended since. Its own may be among them. */
  private readonly unanswered = new Set<Set<string | undefined>>();

  constructor(
    private readonly sidecar: Sidecar,
    private readonly store: Store,
    private readonly drafts: Drafts,
  ) {
    sidecar.on("agent/item/started", ({ threadId, item }) => {
      if (item.type !== "userMessage") return;
      for (const started of this.unanswered) started.add(item.id);
      this.change(threadId, (sent) => sent.filter(({ itemId }) => itemId !== item.id));
    });
    // A message that has not joined its turn by the end of that was blocked by a hook.
    sidecar.on("agent/turn/completed", ({ turnId }) => {
      for (const started of this.unanswered) started.add(turnId);
      for (const entry of this.sent.peek().toReversed()) if (entry.turnId === turnId) this.putBack(entry);
    });
    sidecar.on("agent/thread/stale", ({ threadId }) => {
      for (const message of this.sent.peek()) if (message.threadId === threadId) message.stranded = true;
    });
    sidecar.onDidStop(
      () => (this.sent.value = this.sent.peek().map((message) => Object.assign(message, { stranded: true }))),
    );
  }

  /** Returns a message to its draft if it is refused. */
  async send(message: Message, steers: boolean): Promise<void> {
    const { threadId, text, attachments } = message;
    const input: agent.Input[] = text ? [{ type: "text", text }, ...attachments] : attachments;
    const [entry, started]: [Sent, Set<string | undefined>] = [{ ...message, steers }, new Set()];
    this.change(threadId, (sent) => [...sent, entry]);
    this.unanswered.add(started);
    try {
      const { itemId, turnId } = await this.sidecar.request("agent/turn/steer", {
        threadId,
        input,
        editor: editorView(),
      });
      Object.assign(entry, { itemId, turnId });
      this.change(threadId, (sent) => sent.filter((other) => other !== entry || !started.has(entry.itemId)));
      if (started.has(turnId) && !started.has(itemId)) this.putBack(entry);
      if (text) this.remember(text);
    } catch (error) {
      this.putBack(entry);
      throw error;
    } finally {
      this.unanswered.delete(started);
    }
  }

  /** Takes a waiting message back into its draft. */
  async withdraw(itemId: string): Promise<void> {
    const entry = this.sent.peek().find((message) => message.itemId === itemId);
    if (!entry) throw new Error("That message has joined the turn already.");
    if (!entry.stranded) await this.sidecar.request("agent/turn/withdraw", { threadId: entry.threadId, itemId });
    this.putBack(entry);
  }

  /** Returns to the draft those of an earlier sidecar's messages that the thread has not got, unless they wait in a turn that has gone on. */
  recover({ threadId, turns, activeTurnId }: agent.Snapshot): void {
    if (this.sent.peek().some((message) => message.threadId === threadId && !message.stranded)) return;
    const known = new Set<string | undefined>(turns.flatMap(({ items }) => items.map(({ id }) => id)));
    const missing = (this.store.readJson<Sent[]>(`${threadId}.sent`) ?? []).filter(({ itemId }) => !known.has(itemId));
    const waiting = missing.filter(({ turnId }) => turnId && turnId === activeTurnId);
    for (const message of missing.toReversed()) {
      if (!waiting.includes(message)) this.drafts.putBack(threadId, message.text, message.attachments);
    }
    this.change(threadId, () => waiting.map((message) => ({ ...message, stranded: false })));
  }

  delete(threadId: string): void {
    this.change(threadId, () => []);
  }

  private putBack(entry: Sent): void {
    this.drafts.putBack(entry.threadId, entry.text, entry.attachments);
    this.change(entry.threadId, (sent) => sent.filter((other) => other !== entry));
  }

  private change(threadId: string, next: (sent: Sent[]) => Sent[]): void {
    const own = next(this.sent.peek().filter((message) => message.threadId === threadId));
    this.sent.value = [...this.sent.peek().filter((message) => message.threadId !== threadId), ...own];
    this.store.writeJson(`${threadId}.sent`, own.length > 0 ? own : undefined);
  }

  private remember(text: string): void {
    this.prompts.value = [...this.prompts.peek().filter((other) => other !== text), text].slice(-keptPrompts);
  }
}
