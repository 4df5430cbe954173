// Completions for the word being typed: @ for files and folders, $ for skills, and / for commands.

import { ask } from "./host";
import { commandsFor } from "./slash";

export interface Completion {
  icon: string;
  label: string;
  detail?: string;
}

/** Returns the word that ends at the caret, if it can be completed. */
export function wordBefore(text: string, caret: number): string | undefined {
  const before = text.slice(Math.max(0, caret - 300), caret);
  return caret === text.length && /^\/[^\s/]*$/.test(text) ? text : /(?<=^|\s)[@$]\S*$/.exec(before)?.[0];
}

export function completeCommand(word: string): Completion[] {
  return commandsFor(word).map(({ name, detail }) => ({ icon: "chevron-right", label: name, detail }));
}

export async function complete(word: string): Promise<Completion[]> {
  const query = word.slice(1);
  if (word.startsWith("$")) {
    return (await ask("listSkills"))
      .filter(({ name }) => name.toLowerCase().includes(query.toLowerCase()))
      .map(({ name, description }) => ({ icon: "book", label: `$${name}`, detail: description }));
  }
  return (await ask("searchFiles", query)).map(({ mention, environmentId, folder }) => ({
    icon: folder ? "folder" : "file",
    label: `@${mention}`,
    detail: environmentId,
  }));
}

/** Returns how much of what follows the caret a completion replaces: the rest of its own word, and a space. */
export function replacedAfter(rest: string, label: string): number {
  const [all = "", tail = ""] = /^(\S*) ?/.exec(rest) ?? [];
  return label.includes(tail) ? all.length : 0;
}
