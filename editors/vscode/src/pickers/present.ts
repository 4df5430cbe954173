// Shows a picker or an input box, and hands the keyboard to the composer afterwards. Left to
// itself VS Code gives it to the editor, where the rest of a message would be typed into a file.

import * as vscode from "vscode";
import { setContext } from "../contextKeys";

export interface Composer {
  /** Resolves once it has the focus, or at once if it is hidden. */
  takeFocus(): Promise<void>;
  /** Adds what was typed before it had the focus. */
  insertTyped(text: string): void;
  readonly hasKeys: boolean;
}

export interface Manner<T> {
  /** Another question follows an answer, so the composer gets the keyboard only after Escape. */
  step?: boolean;
  /** Runs before the composer gets the keyboard, since it changes whose draft is shown. */
  first?: (answer: T) => Promise<unknown>;
}

type Input = vscode.QuickInput & { value: string };

let composer: Composer | undefined;
let cancelShown: (() => void) | undefined;

export function returnFocusTo(target: Composer): void {
  composer = target;
}

/** An editor that is opened from the panel must leave the focus there, or the next message would be typed into a file. */
export function isInPanel(): boolean {
  return composer?.hasKeys ?? false;
}

/** Escape is bound to this while one is shown, because VS Code's own handler moves the focus first. */
export function cancelInput(): void {
  cancelShown?.();
}

/** `listen` calls its argument with the user's answer. */
export async function present<T>(
  input: Input,
  listen: (answer: (value: T) => void, fail: (error: Error) => void) => void,
  { step, first }: Manner<T> = {},
): Promise<T | undefined> {
  let cancel: (() => void) | undefined;
  try {
    const ended = await new Promise<{ typed: string; value?: T } | undefined>((resolve, reject) => {
      cancelShown = cancel = () => resolve({ typed: input.value });
      input.onDidHide(() => resolve(undefined));
      listen((value) => resolve({ typed: input.value, value }), reject);
      setContext("asking", true);
      input.show();
    });
    if (!ended || (step && ended.value !== undefined)) return ended?.value;
    try {
      if (ended.value !== undefined) await first?.(ended.value);
    } finally {
      await composer?.takeFocus();
      if (input.value.startsWith(ended.typed)) composer?.insertTyped(input.value.slice(ended.typed.length));
    }
    return ended.value;
  } finally {
    input.dispose();
    if (cancelShown === cancel) {
      cancelShown = undefined;
      setContext("asking", false);
    }
  }
}
