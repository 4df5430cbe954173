// Completions for the word being typed: @ for files, $ for skills, and / for commands.

import type { PanelCommand } from "../src/panel/messages";
import { ask } from "./host";

export interface Completion {
  icon: string;
  label: string;
  detail?: string;
  /** If set, it runs, and the word is removed instead of completed. */
  command?: PanelCommand;
}

const commands: [name: string, command: PanelCommand, detail: string][] = [
  ["/new", "newThread", "Start a new thread"],
  ["/resume", "history", "Pick an earlier thread"],
  ["/model", "pickModel", "Pick the model"],
  ["/effort", "pickEffort", "Pick the reasoning effort"],
  ["/mode", "pickMode", "Code, or plan first"],
  ["/schema", "pickSchema", "Answer in JSON that fits a schema"],
  ["/permissions", "pickPermissions", "Sandbox, approvals and network"],
  ["/env", "pickEnvironments", "Pick the machines"],
  ["/retry", "retry", "Take up a failed or stopped turn"],
  ["/compact", "compact", "Summarise the thread to free context"],
  ["/review", "review", "Review the latest changes"],
  ["/diff", "reviewThread", "Review the changes of the whole thread"],
  ["/undo", "undo", "Undo the latest turn's changes"],
  ["/redo", "redo", "Bring back what was last undone"],
  ["/rewind", "rewind", "Go back to before an earlier message"],
  ["/commands", "listCommands", "List running commands"],
  ["/mcp", "listServers", "List MCP servers"],
];

/** Returns the word that ends at the caret, if it can be completed. */
export function wordBefore(text: string, caret: number): string | undefined {
  const before = text.slice(Math.max(0, caret - 300), caret);
  return caret === text.length && /^\/\w*$/.test(text) ? text : /(?<=^|\s)[@$]\S*$/.exec(before)?.[0];
}

export async function complete(word: string): Promise<Completion[]> {
  const query = word.slice(1);
  switch (word[0]) {
    case "@":
      return (await ask("searchFiles", query)).map(({ mention, environmentId }) => ({
        icon: "file",
        label: `@${mention}`,
        detail: environmentId,
      }));
    case "$":
      return (await ask("listSkills"))
        .filter(({ name }) => name.toLowerCase().includes(query.toLowerCase()))
        .map(({ name, description }) => ({ icon: "book", label: `$${name}`, detail: description }));
    default:
      return commands
        .filter(([name]) => name.startsWith(word))
        .map(([label, command, detail]) => ({ icon: "chevron-right", label, detail, command }));
  }
}
