// The words for settings and figures, the same in the panel and in the pickers.

import type * as agent from "./protocol/generated";

export interface Choice {
  label: string;
  icon: string;
  detail: string;
}

export const modes: Record<agent.Mode, Choice> = {
  default: { label: "Code", icon: "code", detail: "Reads, edits and runs commands" },
  plan: { label: "Plan", icon: "checklist", detail: "Changes nothing, and ends in a plan to carry out" },
};

export const sandboxModes: Record<agent.SandboxMode, Choice> = {
  "read-only": { label: "Read only", icon: "lock", detail: "Commands can read files but write none" },
  "workspace-write": { label: "Workspace", icon: "shield", detail: "Commands can write in the workspace only" },
  "danger-full-access": { label: "No sandbox", icon: "unlock", detail: "Commands can do anything that you can" },
};

export const approvalPolicies: Record<agent.ApprovalPolicy, Choice> = {
  untrusted: {
    label: "Ask often",
    icon: "question",
    detail: "Before every edit, and every command not known to be safe",
  },
  "on-request": {
    label: "Ask when needed",
    icon: "comment",
    detail: "To leave the sandbox, and before destructive commands",
  },
  never: { label: "Never ask", icon: "mute", detail: "What would need asking is refused" },
};

export const statusIcons: Record<agent.Connection, string> = {
  starting: "loading~spin",
  ready: "pass",
  reconnecting: "sync~spin",
  failed: "error",
};

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function age(timestamp: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(timestamp)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${count(Math.floor(minutes / (24 * 60)), "day")} ago`;
}

export function contextPercent({ contextTokens, contextWindow }: agent.State): number {
  return contextWindow > 0 ? Math.min(100, Math.round((100 * contextTokens) / contextWindow)) : 0;
}

/** A file's move is a hunk of its own, without lines. */
export function isMove({ movedFrom }: agent.FileChange, { oldLines, newLines }: agent.Hunk): boolean {
  return Boolean(movedFrom) && oldLines + newLines === 0;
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
      return `${machine}${name}:${startLine}${endLine > startLine ? `-${endLine}` : ""}`;
    case "diagnostics":
      return count(input.diagnostics?.length ?? 0, "problem");
    case "image":
      return "Image";
    default:
      return machine + name;
  }
}
