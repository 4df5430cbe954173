// Unsent messages, one for each thread.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import type * as agent from "./protocol/generated";
import type { Store } from "./store";

/** They are stored apart, so that a keystroke does not rewrite an image. */
const parts = ["words", "attachments"] as const;

export class Drafts {
  /** Those of the thread last opened. */
  readonly attachments = signal<agent.Input[]>([]);
  private threadId = "";
  /** Threads without a turn are not in the history, so a workspace has one draft for them all. */
  private readonly blank = new Set<string>();
  private readonly changed = new vscode.EventEmitter<{ threadId: string; text: string }>();

  /** Fires with words that go before the draft, which may have grown since it was saved. */
  readonly onDidPutBack = this.changed.event;

  constructor(private readonly store: Store) {}

  open(threadId: string, isBlank: boolean): void {
    if (isBlank) this.blank.add(threadId);
    this.threadId = threadId;
    this.attachments.value = this.readAttachments(threadId);
  }

  text(threadId: string): string {
    return this.store.read(this.name(threadId, "words"));
  }

  attach(...added: agent.Input[]): void {
    this.setAttachments([...this.attachments.peek(), ...added]);
  }

  setText(threadId: string, text: string): void {
    this.store.write(this.name(threadId, "words"), text);
  }

  /** Puts a message that never reached its turn before whatever was typed since. */
  putBack(threadId: string, text: string, attachments: agent.Input[]): void {
    this.setAttachments([...attachments, ...this.readAttachments(threadId)], threadId);
    this.setText(threadId, [text, this.text(threadId)].filter(Boolean).join("\n"));
    this.changed.fire({ threadId, text });
  }

  setAttachments(attachments: agent.Input[], threadId = this.threadId): void {
    if (threadId === this.threadId) this.attachments.value = attachments;
    this.store.writeJson(this.name(threadId, "attachments"), attachments.length > 0 ? attachments : undefined);
  }

  /** Notes that a thread has had a turn, so that its draft stays with it. */
  settle(threadId: string): void {
    if (!this.blank.has(threadId)) return;
    const moved = parts.map((part) => ({ part, from: this.name(threadId, part) }));
    this.blank.delete(threadId);
    for (const { part, from } of moved) {
      this.store.write(this.name(threadId, part), this.store.read(from));
      this.store.write(from, "");
    }
  }

  delete(threadId: string): void {
    for (const part of parts) this.store.write(this.name(threadId, part), "");
  }

  private readAttachments(threadId: string): agent.Input[] {
    return this.store.readJson<agent.Input[]>(this.name(threadId, "attachments")) ?? [];
  }

  private name(threadId: string, part: (typeof parts)[number]): string {
    return `${this.blank.has(threadId) ? this.store.workspace : threadId}.${part}`;
  }
}
