// The open approvals. They live here, not in the webview, which may be rebuilt at any time.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";

export class Approvals {
  readonly open = signal<agent.Approval[]>([]);
  /** An approval may be put again when its thread is resumed, and then has several. */
  private readonly replies = new Map<string, ((answer: agent.Answer) => void)[]>();
  private readonly settled = new vscode.EventEmitter<string>();

  readonly onDidSettle = this.settled.event;

  constructor(sidecar: Sidecar) {
    sidecar.handle("agent/approval/request", (approval) => this.ask(approval));
    // A withdrawn request still needs a reply, which the sidecar ignores.
    sidecar.on("agent/approval/resolved", ({ approvalId }) => this.answer(approvalId, { decision: "decline" }));
    // These get no reply, which would count: the turn may go on without this window.
    sidecar.onDidStop(() => this.open.peek().forEach(({ approvalId }) => this.drop(approvalId)));
    sidecar.on("agent/thread/stale", ({ threadId }) => {
      for (const approval of this.open.peek()) if (approval.threadId === threadId) this.drop(approval.approvalId);
    });
  }

  answer(approvalId: string, answer: agent.Answer): void {
    for (const reply of this.replies.get(approvalId) ?? []) reply(answer);
    this.drop(approvalId);
  }

  private drop(approvalId: string): void {
    if (!this.replies.delete(approvalId)) return;
    this.open.value = this.open.peek().filter((approval) => approval.approvalId !== approvalId);
    this.settled.fire(approvalId);
  }

  private ask(approval: agent.Approval): Promise<agent.Answer> {
    return new Promise((reply) => {
      const earlier = this.replies.get(approval.approvalId);
      this.replies.set(approval.approvalId, [...(earlier ?? []), reply]);
      if (!earlier) this.open.value = [...this.open.peek(), approval];
    });
  }
}
