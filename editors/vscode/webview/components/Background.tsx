// The threads that were left at work, and how each stands.

import type { VNode } from "preact";
import { activityOf } from "../../src/labels";
import { focusComposer, whileLeaving } from "../draft";
import { attempt } from "../host";
import { view } from "../state";
import { Button, Icon, IconButton, Mark } from "./basics";

export function showThread(threadId: string): void {
  focusComposer();
  void whileLeaving(attempt("resume", threadId));
}

/** On a card, says that it is not about the thread on show. */
export function OtherThread({ threadId }: { threadId: string }): VNode | null {
  if (threadId === (view.parent.value ?? view.thread.value)?.threadId) return null;
  return <Button icon="comment-discussion" label="From another thread: show it" onClick={() => showThread(threadId)} />;
}

/** The way back from a subagent's thread. */
export function Parent(): VNode | null {
  const parent = view.parent.value;
  if (!parent) return null;
  return (
    <nav class="background" aria-label="Subagent">
      <div class="strip">
        <button onClick={() => showThread(parent.threadId)}>
          <Icon name="arrow-left" />
          <span class="clip">Back to {parent.title}</span>
        </button>
      </div>
    </nav>
  );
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
