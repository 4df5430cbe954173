// The words in the composer, and the keyboard's way to them.

import { createRef } from "preact";
import { signal } from "@preact/signals";
import type { PanelCommand } from "../src/panel/messages";
import { act } from "./host";

export const field = createRef<HTMLTextAreaElement>();
export const draft = signal("");
/** The thread that the draft belongs to. */
let owner: string | undefined;
/** Where the caret was when the composer took the focus from a picker or an editor. */
let takenAt = 0;
/** The draft as it was when the user asked for another thread. What they have typed since is meant for that. */
let leftAs: string | undefined;

export function setDraft(text: string): void {
  draft.value = text;
  if (owner) act("saveDraft", owner, text);
}

/** What is being typed is newer than what the extension has saved of it. */
export function showDraft(threadId: string, saved: string): void {
  if (threadId === owner) return;
  const typedSince = leftAs !== undefined && draft.peek().startsWith(leftAs) ? draft.peek().slice(leftAs.length) : "";
  // Threads without a turn share one draft, so the saved one may hold the start of what was typed.
  const text =
    typedSince && draft.peek().startsWith(saved) && saved.startsWith(leftAs ?? "") ? draft.peek() : saved + typedSince;
  if (typedSince) setDraft(leftAs ?? "");
  [owner, leftAs, draft.value] = [threadId, undefined, saved];
  if (typedSince) setDraft(text);
}

export function setLeaving(leaving: boolean): void {
  if (leaving && leftAs === undefined) field.current?.setSelectionRange(draft.peek().length, draft.peek().length);
  leftAs = leaving ? (leftAs ?? draft.peek()) : undefined;
}

export async function whileLeaving(change: Promise<unknown>): Promise<void> {
  setLeaving(true);
  await change;
  setLeaving(false);
}

export function putBack(threadId: string, text: string): void {
  if (threadId === owner && text) setDraft(draft.peek() ? `${text}\n${draft.peek()}` : text);
}

export function focusComposer(): void {
  field.current?.focus();
}

/** For a button that goes once it is pressed, and would take the focus with it. */
export function runThenType(command: PanelCommand): void {
  focusComposer();
  act("run", command);
}

/** Returns the field as the latest thread and draft make it, though they may have yet to be drawn. */
function drawnField(): HTMLTextAreaElement | null {
  const input = field.current;
  if (input && input.value !== draft.peek()) input.value = draft.peek();
  if (input && owner) input.disabled = false;
  return input;
}

/** Takes the keyboard straight from a picker or an editor, so that no key lands in between. */
export function takeFocus(): void {
  const input = drawnField();
  window.focus();
  focusComposer();
  takenAt = input?.selectionStart ?? 0;
}

/**
 * VS Code gives the focus to a frame round the page, where keys are dropped. It passes that on after
 * 50 ms or, when a dialog has closed, never. So the page takes it from that frame at once.
 */
export function takeFocusFrom(frame: Window): void {
  const take = (): void => {
    if (!frame.document.hasFocus() || document.hasFocus()) return;
    if (document.activeElement?.matches('[type="text"]')) window.focus();
    else takeFocus();
  };
  frame.addEventListener("focus", () => setTimeout(take)); // the browser refuses a move within this event
  frame.addEventListener("keydown", (event) => {
    take();
    const input = document.activeElement;
    if (!(input instanceof HTMLTextAreaElement || input instanceof HTMLInputElement)) return;
    if (!/^.$/u.test(event.key) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.setRangeText(event.key, input.selectionStart ?? 0, input.selectionEnd ?? 0, "end");
    input.dispatchEvent(new Event("input"));
  });
}

/** Puts the keys that still reached the picker or the editor before those that came here. */
export function insertTyped(text: string): void {
  const input = drawnField();
  if (!input) return;
  const caret = input.selectionEnd + text.length;
  input.setRangeText(text, takenAt, takenAt);
  input.setSelectionRange(caret, caret);
  setDraft(input.value);
}
