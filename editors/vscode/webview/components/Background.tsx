// The threads that were left at work, and how each stands.

import type { VNode } from "preact";
import { activityOf } from "../../src/labels";
import { focusComposer, whileLeaving } from "../draft";
import { attempt } from "../host";
import { view } from "../state";
import { IconButton, Mark } from "./basics";

export function showThread(threadId: string): void {
  focusComposer();
  void whileLeaving(attempt("resume", threadId));
}

export function Background(): VNode | null {
  const threads = view.background.value;
  if (threads.length === 0) return null;
  return (
    <ul class="background" aria-label="Other threads">
      {threads.map((thread) => {
        const { threadId, title, status = "completed", commands } = thread;
        const asks = view.approvals.value.some((approval) => approval.threadId === threadId);
        const activity = asks
          ? "waiting for you"
          : activityOf(thread) || (status === "interrupted" ? "stopped" : "done");
        return (
          <li key={threadId} class="strip">
            <button title={`Show the thread: ${title}`} onClick={() => showThread(threadId)}>
              <Mark standing={asks ? "waiting" : status} />
              <span class="clip">{title}</span>
              <span class="clip faint activity">{activity}</span>
            </button>
            {status !== "running" && !commands && (
              <IconButton icon="close" label={`Dismiss ${title}`} onClick={() => attempt("dismissThread", threadId)} />
            )}
          </li>
        );
      })}
    </ul>
  );
}
