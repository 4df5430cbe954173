// A running command as a native terminal, wherever its process is.

import * as vscode from "vscode";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import { messageOf, oneLine } from "./text";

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

export class Terminals {
  private readonly open = new Map<string, { terminal: vscode.Terminal; pty: Attachment }>();

  constructor(private readonly sidecar: Sidecar) {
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

  async show(target: agent.TerminalParams): Promise<void> {
    const { terminals } = await this.sidecar.request("agent/terminal/list", { threadId: target.threadId });
    const command = terminals.find(({ terminalId }) => terminalId === target.terminalId);
    if (!command) throw new Error("That command has ended.");
    const key = keyOf(target);
    if (!this.open.has(key)) {
      const pty = new Attachment(this.sidecar, target, command.tty, () => this.open.delete(key));
      const name = `${command.environmentId}: ${oneLine(command.command, 40)}`;
      const terminal = vscode.window.createTerminal({
        name,
        pty,
        iconPath: new vscode.ThemeIcon("hubot"),
        isTransient: true,
      });
      this.open.set(key, { terminal, pty });
    }
    this.open.get(key)?.terminal.show();
  }
}

function keyOf({ threadId, terminalId }: agent.TerminalParams): string {
  return `${threadId}/${terminalId}`;
}
