// A thread's rows, kept up to date by its events. Each item is a signal of its own,
// so that a delta redraws one row however long the thread is.

import { signal, type Signal } from "@preact/signals";
import type { TranscriptEvent } from "../src/panel/messages";
import type * as agent from "../src/protocol/generated";

export interface ItemRow {
  kind: "item";
  key: string;
  turnId: string;
  item: Signal<agent.Item>;
}

export interface EndRow {
  kind: "end";
  key: string;
  turnId: string;
  outcome: agent.Outcome;
  /** After a command, a review may name files that are not covered even if no card lists any. */
  reviewable: boolean;
  /** The last thing that the model said, in Markdown. */
  answer: string | undefined;
  /** The message that began the turn. */
  messageId: string | undefined;
}

export type Row = ItemRow | EndRow;

/** How much of a running command's output a card holds. Its terminal has more. */
export const outputLimit = 32_000;

export class Transcript {
  readonly rows = signal<readonly Row[]>([]);
  readonly retry = signal<agent.Retrying | null>(null);
  /** How long the model has shown nothing, once that is long. */
  readonly waitedMs = signal(0);
  /** Whether the sidecar has turns from before the first row. */
  readonly more = signal(false);
  /** The commands that are running, which may outlast their turns. */
  readonly runningCommands = signal<ReadonlySet<string>>(new Set());
  private readonly items = new Map<string, ItemRow>();

  constructor(
    readonly threadId: string,
    page: agent.Page,
  ) {
    this.prepend(page);
  }

  prepend({ turns, more }: agent.Page): void {
    const earlier = turns.flatMap(({ turnId, items, ...outcome }): Row[] => {
      const plan = items.findLast(({ type }) => type === "plan");
      const rows = items
        .filter((item) => item.status !== "discarded" && (item.type !== "plan" || item === plan))
        .map((item) => this.track(turnId, item));
      return outcome.status === "running" ? rows : [...rows, ...endRows(turnId, outcome, rows)];
    });
    this.rows.value = [...earlier, ...this.rows.peek()];
    this.more.value = more;
  }

  apply({ method, params }: TranscriptEvent): void {
    switch (method) {
      case "agent/turn/started":
        break;
      case "agent/turn/retrying":
        this.retry.value = params;
        break;
      case "agent/turn/waiting":
        this.waitedMs.value = params.waitedMs;
        break;
      case "agent/turn/completed":
        this.retry.value = null;
        this.rows.value = [...this.rows.peek(), ...endRows(params.turnId, params, this.rowsOf(params.turnId))];
        break;
      case "agent/item/started":
        this.retry.value = null;
        if (params.item.type === "plan")
          this.remove(this.rowsOf(params.turnId).find(({ item }) => item.peek().type === "plan"));
        this.rows.value = [...this.rows.peek(), this.track(params.turnId, params.item)];
        break;
      case "agent/item/updated":
        this.change(params.turnId, params.item.id, ({ text = "" }) => ({ ...params.item, text }));
        break;
      case "agent/item/delta":
        this.change(params.turnId, params.itemId, ({ text = "", ...item }) => ({
          ...item,
          text: item.type === "command" ? appendOutput(text, params.text) : text + params.text,
        }));
        break;
      case "agent/item/completed":
        this.change(params.turnId, params.item.id, () => params.item);
        break;
    }
  }

  /** Returns the machine on which a path was last edited or found fault with, since a message seldom names it. */
  machineOf(path: string): string | undefined {
    const items = this.rows.peek().flatMap((row) => (row.kind === "item" ? row.item.peek() : []));
    const files = items.flatMap(({ changes = [], findings = [] }) => [...changes, ...findings]);
    return files.findLast((file) => file.path === path || file.path.endsWith(`/${path}`))?.environmentId;
  }

  /** Returns what the user has said in the rows at hand. */
  prompts(): string[] {
    const items = this.rows.peek().flatMap((row) => (row.kind === "item" ? row.item.peek() : []));
    return items.flatMap(({ type, text }) => (type === "userMessage" ? (text ?? []) : []));
  }

  private track(turnId: string, item: agent.Item): ItemRow {
    const row: ItemRow = { kind: "item", key: `${turnId}/${item.id}`, turnId, item: signal(item) };
    this.items.set(row.key, row);
    this.countCommand(row);
    return row;
  }

  private change(turnId: string, itemId: string, next: (item: agent.Item) => agent.Item): void {
    const row = this.items.get(`${turnId}/${itemId}`);
    if (!row) return;
    row.item.value = next(row.item.peek());
    this.countCommand(row);
    if (row.item.peek().status === "discarded") this.remove(row);
  }

  private countCommand({ key, item }: ItemRow): void {
    const { status, command } = item.peek();
    const [known, one] = [this.runningCommands.peek(), new Set([key])];
    const running = status === "running" && command?.terminalId !== undefined;
    if (running !== known.has(key)) this.runningCommands.value = known.symmetricDifference(one);
  }

  private remove(row: ItemRow | undefined): void {
    if (row) this.rows.value = this.rows.peek().filter((other) => other !== row);
  }

  /** Returns the rows of the turn that is last. */
  private rowsOf(turnId: string): ItemRow[] {
    const rows = this.rows.peek();
    return rows.slice(rows.findLastIndex((row) => row.turnId !== turnId) + 1).filter((row) => row.kind === "item");
  }
}

/** Returns the line under a turn. An undo comes as a turn of its own, which gets none. */
function endRows(turnId: string, outcome: agent.Outcome, rows: ItemRow[]): EndRow[] {
  if (rows[0]?.item.peek().type === "undo") return [];
  const items = rows.map(({ item }) => item.peek());
  const reviewable = items.some(({ status, changes, command }) =>
    command ? command.terminalId !== undefined : status === "completed" && changes !== undefined,
  );
  const answer = items.findLast(({ type }) => type === "agentMessage")?.text;
  const messageId = items.find(({ type }) => type === "userMessage")?.id;
  return [{ kind: "end", key: turnId, turnId, outcome, reviewable, answer, messageId }];
}

/** Extends a command's output, in which a carriage return starts the current line afresh. */
export function appendOutput(output: string, delta: string): string {
  const lineStart = output.lastIndexOf("\n") + 1;
  const lines = (output.slice(lineStart) + delta).split("\n").map((line) => line.slice(line.lastIndexOf("\r") + 1));
  return (output.slice(0, lineStart) + lines.join("\n")).slice(-outputLimit);
}
