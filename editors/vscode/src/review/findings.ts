// A code review's findings, as comments on their lines.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import { editableUri } from "../machines/uris";
import type * as agent from "../protocol/generated";
import { withVisibleControls } from "../text";

export class Findings implements vscode.Disposable {
  private readonly controller = vscode.comments.createCommentController(section, "Agent's code review");
  private comments: vscode.CommentThread[] = [];
  /** The review on show. It is not drawn twice, so that a dismissed finding stays away. */
  private turnId: string | undefined;

  constructor({ sidecar, threads }: Ctx) {
    sidecar.on("agent/item/completed", ({ threadId, turnId, item }) => {
      if (threadId !== (threads.parent.peek() ?? threads.current.peek())?.threadId) return;
      if (isReviewer(item)) this.show(undefined, []);
      else if (item.findings) this.show(turnId, item.findings);
    });
    threads.onDidOpen(({ turns }) => {
      if (threads.parent.peek()) return;
      const review = turns.findLast(({ items }) => items.some(isReviewer));
      if (review?.turnId !== this.turnId)
        this.show(review?.turnId, review?.items.flatMap(({ findings }) => findings ?? []) ?? []);
    });
  }

  dispose(): void {
    this.controller.dispose();
  }

  private show(turnId: string | undefined, findings: agent.Finding[]): void {
    for (const comment of this.comments) comment.dispose();
    this.turnId = turnId;
    this.comments = findings.flatMap(({ environmentId, uri, startLine, endLine, priority, title, body }) => {
      if (!uri) return []; // the answer in the panel still has it
      const lines = new vscode.Range(Math.max(startLine - 1, 0), 0, Math.max(endLine - 1, 0), 0);
      // A string, unlike a MarkdownString, is shown as it is.
      const text = withVisibleControls(`${title}\n\n${body}`);
      const comment = this.controller.createCommentThread(editableUri({ environmentId, uri }), lines, [
        { author: { name: `P${priority}` }, body: text, mode: vscode.CommentMode.Preview },
      ]);
      return Object.assign(comment, {
        label: "Code review",
        canReply: false,
        collapsibleState: vscode.CommentThreadCollapsibleState.Expanded,
      });
    });
  }
}

function isReviewer({ tool, status }: agent.Item): boolean {
  return tool?.name === "review" && tool.threadId !== undefined && status === "completed";
}
