// The open approvals. They live here, not in the webview, which may be rebuilt at any time.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";

export class Approvals {
  readonly open = signal<agent.Approval[]>([]);
  private readonly replies = new Map<string, (answer: agent.Answer) => void>();
  private readonly settled = new vscode.EventEmitter<string>();

  readonly onDidSettle = this.settled.event;

  constructor(sidecar: Sidecar) {
    sidecar.handle("agent/approval/request", (approval) => this.ask(approval));
    // A withdrawn request still needs a reply, which the sidecar ignores.
    sidecar.on("agent/approval/resolved", ({ approvalId }) => this.answer(approvalId, { decision: "decline" }));
    sidecar.onDidStop(() => {
      for (const approvalId of this.replies.keys()) this.answer(approvalId, { decision: "decline" });
    });
  }

  answer(approvalId: string, answer: agent.Answer): void {
    const reply = this.replies.get(approvalId);
    if (!reply) return;
    this.replies.delete(approvalId);
    this.open.value = this.open.peek().filter((approval) => approval.approvalId !== approvalId);
    reply(answer);
    this.settled.fire(approvalId);
  }

  private ask(approval: agent.Approval): Promise<agent.Answer> {
    return new Promise((reply) => {
      this.replies.set(approval.approvalId, reply);
      this.open.value = [...this.open.peek(), approval];
    });
  }
}
