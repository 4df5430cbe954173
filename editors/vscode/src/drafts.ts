// Unsent messages, one for each thread. They are files, written as the user types,
// because VS Code saves a Memento only now and then.

import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { signal } from "@preact/signals-core";
import type * as vscode from "vscode";
import type * as agent from "./protocol/generated";

const blankThread = "blankThread.v1";

/** Words and attachments are apart, so that a keystroke does not rewrite an image. */
const parts = ["txt", "json"] as const;
type Part = (typeof parts)[number];

export class Drafts {
  /** Those of the thread last opened. */
  readonly attachments = signal<agent.Input[]>([]);
  private threadId = "";
  private readonly folder: string;
  private readonly storage: vscode.Memento;

  constructor(context: vscode.ExtensionContext) {
    this.folder = join(context.globalStorageUri.fsPath, "drafts.v1");
    this.storage = context.workspaceState;
  }

  /** Turns to a thread and returns the words of its draft. */
  open(threadId: string, isBlank: boolean): string {
    if (isBlank) this.inherit(threadId);
    this.threadId = threadId;
    this.attachments.value = JSON.parse(this.read("json") || "[]") as agent.Input[];
    return this.read("txt");
  }

  setText(threadId: string, text: string): void {
    this.write(threadId, "txt", text);
  }

  setAttachments(attachments: agent.Input[]): void {
    this.attachments.value = attachments;
    this.write(this.threadId, "json", attachments.length > 0 ? JSON.stringify(attachments) : "");
  }

  /** Notes that a thread has had a turn, so that its draft stays with it. */
  settle(threadId: string): void {
    if (this.storage.get(blankThread) === threadId) void this.storage.update(blankThread, undefined);
  }

  delete(threadId: string): void {
    for (const part of parts) this.write(threadId, part, "");
  }

  /** A thread without turns is not in the history, so its draft passes to the next such thread. */
  private inherit(threadId: string): void {
    const previous = this.storage.get<string>(blankThread);
    for (const part of parts) {
      if (previous && existsSync(this.file(previous, part)))
        renameSync(this.file(previous, part), this.file(threadId, part));
    }
    void this.storage.update(blankThread, threadId);
  }

  private read(part: Part): string {
    const file = this.file(this.threadId, part);
    return existsSync(file) ? readFileSync(file, "utf8") : "";
  }

  private write(threadId: string, part: Part, content: string): void {
    const file = this.file(threadId, part);
    if (!content) {
      rmSync(file, { force: true });
      return;
    }
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.new`, content);
    renameSync(`${file}.new`, file);
  }

  private file(threadId: string, part: Part): string {
    return join(this.folder, `${encodeURIComponent(threadId)}.${part}`);
  }
}
