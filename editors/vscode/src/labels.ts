// The words for settings and figures, the same in the panel and in the pickers.

import type * as agent from "./protocol/generated";

export const noChoices: agent.Choices = { modes: [], sandboxModes: [], approvalPolicies: [], presets: [] };

/** Returns the sidecar's words for a setting's value. A stored turn may have one that is no longer offered. */
export function choiceOf(choices: agent.Choice[], value: string): agent.Choice {
  return choices.find((choice) => choice.value === value) ?? { value, label: value, description: "" };
}

const choiceIcons: Record<string, string> = {
  default: "code",
  plan: "checklist",
  "read-only": "lock",
  "workspace-write": "shield",
  "danger-full-access": "unlock",
  untrusted: "question",
  "on-request": "comment",
  never: "mute",
} satisfies Partial<Record<agent.Mode | agent.SandboxMode | agent.ApprovalPolicy, string>>;

export function iconOf(value: string): string {
  return choiceIcons[value] ?? "settings";
}

export const statusIcons: Record<agent.Connection, string> = {
  idle: "circle-outline",
  starting: "loading~spin",
  ready: "pass",
  reconnecting: "sync~spin",
  failed: "error",
};

export function isDown(status: agent.Connection): boolean {
  return status === "reconnecting" || status === "failed";
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function dollars(cost: number): string {
  return `$${cost.toFixed(cost < 0.1 ? 4 : 2)}`;
}

export function age(timestamp: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(timestamp)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${count(Math.floor(minutes / (24 * 60)), "day")} ago`;
}

/** A running time, to the second. */
export function clock(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** What an open thread is doing, if that is worth a word. */
export function activityOf({ status, activity, commands }: agent.Summary): string {
  const words: Partial<Record<agent.Status | agent.Activity, string>> = {
    running: "working",
    waiting: "waiting for you",
    failed: "failed",
  };
  return [
    (activity && words[activity]) ?? (status && words[status]),
    commands && `${count(commands, "command")} running`,
  ]
    .filter(Boolean)
    .join(", ");
}

export function contextPercent({ contextTokens, contextWindow }: agent.State): number {
  return contextWindow > 0 ? Math.min(100, Math.round((100 * contextTokens) / contextWindow)) : 0;
}

/** A file's move is a hunk of its own, without lines. */
export function isMove({ movedFrom }: agent.FileChange, { oldLines, newLines }: agent.Hunk): boolean {
  return Boolean(movedFrom) && oldLines + newLines === 0;
}

/** Returns what a change's lines do not show. */
export function traitsOf({ binary, oldMode, newMode }: agent.FileChange): string[] {
  return [...(binary ? ["binary"] : []), ...(oldMode && newMode ? [`mode ${oldMode} → ${newMode}`] : [])];
}

/** Says what became of a file, beyond its lines. */
export function notesOn(change: agent.FileChange): string {
  const { kind, movedFrom } = change;
  const verb = { add: "new", delete: "deleted", update: movedFrom && `moved from ${movedFrom}` }[kind];
  return [verb, ...traitsOf(change)].filter(Boolean).join(", ");
}

/** Returns the path in a file URI, which may be another machine's. */
export function pathOf(uri: string): string {
  return URL.canParse(uri) ? decodeURIComponent(new URL(uri).pathname) : uri;
}

/** Names an attached part of a message. */
export function inputLabel(input: agent.Input): string {
  const name =
    pathOf(input.uri ?? "")
      .split("/")
      .at(-1) ?? "";
  const machine = input.environmentId && input.environmentId !== "local" ? `${input.environmentId}:` : "";
  const { startLine = 1, endLine = startLine } = input;
  switch (input.type) {
    case "selection":
      if (!input.uri) return `Pasted text, ${count(input.text?.trimEnd().split("\n").length ?? 0, "line")}`;
      return `${machine}${name}:${startLine}${endLine > startLine ? `-${endLine}` : ""}`;
    case "diagnostics":
      return count(input.diagnostics?.length ?? 0, "problem");
    case "image":
      return "Image";
    default:
      return machine + name;
  }
}
