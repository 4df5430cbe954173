// The commands that a message beginning with / stands for.

import { signal } from "@preact/signals";
import type { PanelCommand } from "../src/panel/messages";
import { setDraft, whileLeaving } from "./draft";
import { act, ask, attempt } from "./host";

interface SlashCommand {
  name: string;
  command: PanelCommand | "help";
  detail: string;
  /** What may follow it. */
  takes?: string;
}

const table: [name: string, command: SlashCommand["command"], detail: string, takes?: string][] = [
  ["/new", "newThread", "Start a new thread"],
  ["/clear", "newThread", "Start a new thread"],
  ["/resume", "history", "Pick an earlier thread"],
  ["/rename", "renameThread", "Rename this thread", "TITLE"],
  ["/fork", "forkThread", "Go on in a copy of this thread"],
  ["/model", "pickModel", "Pick the model", "NAME"],
  ["/effort", "pickEffort", "Pick the reasoning effort", "LEVEL"],
  ["/mode", "pickMode", "Code, or plan first", "code|plan"],
  ["/schema", "pickSchema", "Answer in JSON that fits a schema"],
  ["/permissions", "pickPermissions", "Sandbox, approvals and network"],
  ["/env", "pickEnvironments", "Pick the machines"],
  ["/machines", "showMachines", "Machines, their files, ports and jobs"],
  ["/retry", "retry", "Take up a failed or stopped turn"],
  ["/compact", "compact", "Summarise the thread to free context"],
  ["/review", "reviewCode", "Have the model look for faults", "base BRANCH] [commit SHA] [on MACHINE] [FOCUS"],
  ["/worktree", "newWorktree", "Start a thread in a git worktree"],
  ["/apply", "applyWorktree", "Bring the worktree's changes back"],
  ["/changes", "review", "Review the latest changes"],
  ["/diff", "reviewThread", "Review the changes of the whole thread"],
  ["/undo", "undo", "Undo the latest turn's changes"],
  ["/redo", "redo", "Bring back what was last undone"],
  ["/rewind", "rewind", "Go back to before an earlier message"],
  ["/commands", "listCommands", "List running commands"],
  ["/mcp", "listServers", "List MCP servers"],
  ["/help", "help", "List the keys and commands"],
];

const commands = table.map(([name, command, detail, takes]): SlashCommand => ({
  name,
  command,
  detail,
  ...(takes && { takes }),
}));

type Offer = Pick<SlashCommand, "name" | "detail">;

/** Those that are sent as a message, such as skills and /trust. */
const sidecars = signal<Offer[]>([]);

export const isOwnCommand = (word: string): boolean => commands.some(({ name }) => name === word);

export async function refreshCommands(): Promise<void> {
  sidecars.value = (await ask("listSlashCommands").catch(() => []))
    .map(({ name, description, argumentHint }) => ({
      name: `/${name}`,
      detail: `${argumentHint ?? ""} ${description}`.trim(),
    }))
    .filter(({ name }) => !isOwnCommand(name));
}

const keys = [
  "Enter sends, and Shift+Enter starts a line. Esc stops the turn, and Up recalls earlier messages.",
  "@ attaches a file or folder, and $ loads a skill. Ctrl+Enter (⌘Enter) allows what the agent asks for.",
];

/** The command of that very name comes first, so that /mode is not taken for /model. */
export function commandsFor(word: string): Offer[] {
  return [...commands, ...sidecars.value]
    .filter(({ name }) => name.startsWith(word))
    .sort((a, b) => Number(b.name === word) - Number(a.name === word));
}

/**
 * Runs a message that is a command, and returns whether it was meant as one. "/tmp is full" is not.
 * It calls `send` once the command has proved to be the sidecar's.
 */
export function runCommand(message: string, send?: () => void): boolean {
  const [, name, argument] = /^(\/[a-z][\w-]*)(?:\s+(.+))?$/is.exec(message.trim()) ?? [];
  const known = commands.find((command) => command.name === name?.toLowerCase());
  if (!name || (!known && argument)) return false;
  const refuse = (mistake: string): void =>
    act("tell", "warning", `${mistake}, so nothing was sent. /help lists the commands.`);
  if (!known) {
    void refreshCommands().then(() => {
      if (sidecars.peek().some((command) => command.name === name)) send?.();
      else refuse(`There is no command ${name}`);
    });
    return true;
  }
  if (argument && !known.takes) {
    refuse(`${name} takes nothing after it`);
    return true;
  }
  setDraft("");
  if (known.command === "help") {
    const lines = commands.map(({ name, takes, detail }) => `${name}${takes ? ` [${takes}]` : ""}: ${detail}`);
    act("tell", "info", [...keys, "", ...lines, "Type / for your skills and /trust."].join("\n"));
  } else if (["newThread", "newWorktree", "forkThread"].includes(known.command))
    void whileLeaving(attempt("run", known.command));
  else act("run", known.command, argument ?? (known.takes && ""));
  return true;
}
