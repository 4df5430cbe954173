// All that the page knows, as the extension last told it.

import { batch, signal, type Signal } from "@preact/signals";
import { noChoices } from "../src/labels";
import type { Focus, ToPanel, View } from "../src/panel/messages";
import { insertTyped, putBack, setLeaving, showDraft, takeFocus } from "./draft";
import { act, settle } from "./host";
import { Transcript } from "./transcript";

export const view: { readonly [K in keyof View]: Signal<View[K]> } = {
  problem: signal(null),
  thread: signal(null),
  parent: signal(null),
  needsModel: signal(false),
  environments: signal([]),
  choices: signal(noChoices),
  approvals: signal([]),
  notices: signal([]),
  waiting: signal([]),
  prompts: signal([]),
  background: signal([]),
  undecided: signal([]),
  latestReview: signal(null),
  attachments: signal([]),
  selection: signal(null),
};

export const transcript = signal<Transcript | null>(null);
/** A new object for each request, so that asking twice focuses twice. */
export const focusRequest = signal<{ target: Focus } | null>(null);
/** What a screen reader says next. Streamed text is kept from it until it is whole. */
export const announcement = signal("");

export function receive(messages: ToPanel[]): void {
  batch(() => messages.forEach(apply));
}

function apply(message: ToPanel): void {
  switch (message.type) {
    case "view":
      for (const [key, value] of Object.entries(message.view)) view[key as keyof View].value = value;
      break;
    case "open": {
      const { threadId } = message.snapshot;
      showDraft(threadId, message.draft);
      transcript.value = new Transcript(threadId, message.snapshot);
      break;
    }
    case "putBack":
      putBack(message.threadId, message.text);
      break;
    case "takeFocus":
      takeFocus();
      act("focusTaken");
      break;
    case "leaving":
      setLeaving(message.leaving);
      // The composer is disabled until there is a thread, and then could not take the focus.
      if (!message.leaving && document.hasFocus() && document.activeElement === document.body)
        focusRequest.value = { target: "composer" };
      break;
    case "typed":
      insertTyped(message.text);
      break;
    case "event": {
      const { method, params } = message.event;
      transcript.peek()?.apply(message.event);
      if (
        method === "agent/item/completed" &&
        params.item.type === "agentMessage" &&
        params.item.status === "completed"
      ) {
        announcement.value = params.item.text?.slice(0, 2000) ?? "";
      }
      break;
    }
    case "focus": {
      // Only VS Code may move the focus into the page, or it would be taken from wherever the user went since.
      const request = (): void => void (focusRequest.value = { target: message.target });
      if (document.hasFocus() || message.target === "approval") request();
      else window.addEventListener("focus", request, { once: true });
      break;
    }
    case "reply":
      settle(message);
      break;
  }
}
