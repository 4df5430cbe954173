// What the panel tells the user beside the transcript.

import { signal } from "@preact/signals-core";
import * as vscode from "vscode";
import type { Notice } from "./panel/messages";

const mostKept = 20;

export class Notices {
  /** They stay until they are dismissed, or the user sends a message or turns to another thread. */
  readonly shown = signal<Notice[]>([]);

  constructor(private readonly log: vscode.LogOutputChannel) {}

  tell(severity: Notice["severity"], text: string): void {
    if (severity === "error") this.log.error(text);
    const others = this.shown.peek().filter((notice) => notice.text !== text);
    this.shown.value = [...others, { severity, text }].slice(-mostKept);
  }

  dismiss(isDone: (notice: Notice) => boolean = () => true): void {
    this.shown.value = this.shown.peek().filter((notice) => !isDone(notice));
  }
}

/** Says in the status bar what is going on, for work that may wait for a machine. */
export async function whileBusy<T>(title: string, work: Promise<T>): Promise<T> {
  return vscode.window.withProgress({ location: vscode.ProgressLocation.Window, title }, () => work);
}
