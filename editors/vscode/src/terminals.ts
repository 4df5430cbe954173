// A running command as a native terminal, wherever its process is.

import * as vscode from "vscode";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import type { Store } from "./store";
import { messageOf, oneLine } from "./text";
import type { Threads } from "./threads";

/** Carries one terminal's bytes and size. Closing it leaves the command running. */
class Attachment implements vscode.Pseudoterminal {
  private readonly written = new vscode.EventEmitter<string>();
  private readonly decoder = new TextDecoder();
  private live = true;
  readonly onDidWrite = this.written.event;

  constructor(
    private readonly sidecar: Sidecar,
    private readonly target: agent.TerminalParams,
    private readonly tty: boolean,
    private readonly forget: () => void,
  ) {}

  open(dimensions: vscode.TerminalDimensions | undefined): void {
    if (dimensions) this.setDimensions(dimensions);
    this.sidecar.request("agent/terminal/attach", this.target).catch((error: unknown) => this.end(messageOf(error)));
  }

  handleInput(text: string): void {
    if (!this.live) return;
    const data = Buffer.from(text).toString("base64");
    this.sidecar
      .request("agent/terminal/write", { ...this.target, data })
      .catch((error: unknown) => this.note(messageOf(error)));
  }

  setDimensions({ rows, columns }: vscode.TerminalDimensions): void {
    if (this.live && this.tty)
      this.sidecar.request("agent/terminal/resize", { ...this.target, rows, cols: columns }).catch(commandEnded);
  }

  close(): void {
    if (!this.live) return;
    this.forget();
    this.sidecar.request("agent/terminal/detach", this.target).catch(commandEnded);
  }

  output(base64: string): void {
    const text = this.decoder.decode(Buffer.from(base64, "base64"), { stream: true });
    // On a pipe, no line discipline has returned the carriage.
    this.written.fire(this.tty ? text : text.replaceAll("\n", "\r\n"));
  }

  /** The terminal stays, so that its last output can be read. */
  end(reason: string): void {
    this.live = false;
    this.forget();
    this.note(reason);
  }

  private note(text: string): void {
    this.written.fire(`\r\n\x1b[2m[${oneLine(text, 500)}]\x1b[0m\r\n`);
  }
}

/** A request can cross the command's end, which is reported on its own. */
function commandEnded(): void {
  // Nothing is left to resize or to detach from.
}

export class Terminals implements vscode.Disposable {
  private readonly open = new Map<string, { threadId: string; terminal: vscode.Terminal; pty: Attachment }>();
  private readonly items = new WeakMap<vscode.Terminal, { threadId: string; itemId: string }>();
  private readonly listener = vscode.window.onDidCloseTerminal((terminal) => {
    const closed = this.items.get(terminal);
    if (!closed || terminal.exitStatus?.reason !== vscode.TerminalExitReason.User) return;
    this.keep(
      closed.threadId,
      this.kept(closed.threadId).filter((itemId) => itemId !== closed.itemId),
    );
  });

  constructor(
    private readonly sidecar: Sidecar,
    threads: Threads,
    private readonly store: Store,
  ) {
    threads.onDidAttach(({ threadId }) => void this.restore(threadId).catch(commandEnded));
    sidecar.on("agent/thread/stale", (stale) => {
      for (const { threadId, pty } of this.open.values())
        if (threadId === stale.threadId) pty.end("The thread was closed");
    });
    sidecar.on("agent/terminal/output", (output) => this.open.get(keyOf(output))?.pty.output(output.data));
    sidecar.on("agent/terminal/closed", ({ exitCode, ...target }) => {
      this.open
        .get(keyOf(target))
        ?.pty.end(exitCode === undefined ? "The command ended" : `The command exited with code ${exitCode}`);
    });
    sidecar.onDidStop(() => {
      for (const { pty } of this.open.values()) pty.end("The sidecar stopped");
    });
  }

  dispose(): void {
    this.listener.dispose();
  }

  async show(target: agent.TerminalParams): Promise<void> {
    const { threadId } = target;
    const { terminals } = await this.sidecar.request("agent/terminal/list", { threadId });
    const command = terminals.find(({ terminalId }) => terminalId === target.terminalId);
    if (!command) throw new Error("That command has ended.");
    this.attach(threadId, command).show();
  }

  delete(threadId: string): void {
    this.keep(threadId, []);
  }

  /** Brings back the terminals that an earlier window had open, if their commands still run. */
  private async restore(threadId: string): Promise<void> {
    if (this.kept(threadId).length === 0) return;
    const { terminals } = await this.sidecar.request("agent/terminal/list", { threadId });
    const live = terminals.filter(({ itemId }) => this.kept(threadId).includes(itemId));
    this.keep(
      threadId,
      live.map(({ itemId }) => itemId),
    );
    for (const command of live) {
      if (!this.open.has(keyOf({ threadId, ...command }))) this.attach(threadId, command).show(true);
    }
  }

  private attach(
    threadId: string,
    { terminalId, itemId, tty, environmentId, command }: agent.Terminal,
  ): vscode.Terminal {
    const key = keyOf({ threadId, terminalId });
    const known = this.open.get(key);
    if (known) return known.terminal;
    const pty = new Attachment(this.sidecar, { threadId, terminalId }, tty, () => this.open.delete(key));
    const terminal = vscode.window.createTerminal({
      name: `${environmentId}: ${oneLine(command, 40)}`,
      pty,
      iconPath: new vscode.ThemeIcon("hubot"),
      isTransient: true,
    });
    this.open.set(key, { threadId, terminal, pty });
    this.items.set(terminal, { threadId, itemId });
    this.keep(threadId, [...new Set([...this.kept(threadId), itemId])]);
    return terminal;
  }

  /** Returns the items of the commands whose terminals the user has opened and not closed. */
  private kept(threadId: string): string[] {
    return this.store.readJson<string[]>(`${threadId}.terminals`) ?? [];
  }

  private keep(threadId: string, itemIds: string[]): void {
    this.store.writeJson(`${threadId}.terminals`, itemIds.length > 0 ? itemIds : undefined);
  }
}

function keyOf({ threadId, terminalId }: agent.TerminalParams): string {
  return `${threadId}/${terminalId}`;
}
