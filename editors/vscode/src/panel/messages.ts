// What the extension and its webview say to each other. Both bundle this file.

import type * as agent from "../protocol/generated";

/** The notifications that make up a transcript. */
export const transcriptMethods = [
  "agent/turn/started",
  "agent/turn/retrying",
  "agent/turn/waiting",
  "agent/turn/completed",
  "agent/item/started",
  "agent/item/updated",
  "agent/item/delta",
  "agent/item/completed",
] as const;

type TranscriptMethod = (typeof transcriptMethods)[number];

export type TranscriptEvent = {
  [M in TranscriptMethod]: { method: M; params: agent.Notifications[M] };
}[TranscriptMethod];

/** The extension's commands that the panel has buttons for. */
export type PanelCommand =
  | "newThread"
  | "newWorktree"
  | "applyWorktree"
  | "reviewCode"
  | "history"
  | "forkThread"
  | "compact"
  | "stop"
  | "stopAndContinue"
  | "retry"
  | "executePlan"
  | "pickModel"
  | "pickEffort"
  | "pickMode"
  | "pickSchema"
  | "pickPermissions"
  | "pickEnvironments"
  | "listCommands"
  | "listServers"
  | "review"
  | "reviewThread"
  | "undo"
  | "redo"
  | "rewind"
  | "renameThread"
  | "attach"
  | "reviewUndecided"
  | "addMachine"
  | "showMachines"
  | "setUpModel"
  | "openConfig"
  | "openSettings"
  | "openFolder"
  | "showLog"
  | "restart";

/** Why no thread can be worked on, and the ways on. */
export interface Problem {
  title: string;
  reason: string;
  remedies: { label: string; command: PanelCommand }[];
}

export interface Notice {
  severity: "info" | "warning" | "error";
  text: string;
}

/** Everything that the panel shows besides the transcript. */
export interface View {
  problem: Problem | null;
  thread: agent.State | null;
  /** The thread whose subagent is on show. */
  parent: agent.State | null;
  needsModel: boolean;
  environments: agent.Environment[];
  choices: agent.Choices;
  approvals: agent.Approval[];
  notices: Notice[];
  /** The messages that wait for the running turn's next step. */
  waiting: { itemId: string; text: string }[];
  /** What the user has sent from this window, the latest last. */
  prompts: string[];
  background: agent.Summary[];
  /** The files with changes of the agent's that are neither kept nor reverted. */
  undecided: ChangedFile[];
  /** How many files the latest turn that changed any has left changed. */
  latestReview: { turnId: string; files: number } | null;
  attachments: agent.Input[];
  /** The label of the editor's selection, which goes with the next message. */
  selection: string | null;
}

/** The same URI on another machine is another file. */
export interface MachineFile {
  environmentId: string;
  uri: string;
}

export type ChangedFile = MachineFile & Pick<agent.FileChange, "path" | "added" | "removed">;

/** A file as a model or a card names it. Without an environment it is on the primary. */
export interface FileTarget {
  environmentId?: string;
  path: string;
  line?: number;
}

/** What the panel can ask of the extension. */
export interface Actions {
  ready(): void;
  run(command: PanelCommand, argument?: string): void;
  copy(text: string): void;
  tell(severity: Notice["severity"], text: string): void;
  dismissNotices(): void;
  focusTaken(): void;
  focusChanged(hasFocus: boolean): void;

  saveDraft(threadId: string, text: string): void;
  attach(input: agent.Input): void;
  detach(index: number): void;
  leaveOutSelection(): void;
  send(threadId: string, text: string): void;
  withdraw(itemId: string): void;
  searchFiles(query: string): agent.FileMatch[];
  listSkills(): agent.Skill[];
  listSlashCommands(): agent.SlashCommand[];

  answer(approvalId: string, answer: agent.Answer, digit?: string): void;
  openProposal(approvalId: string, uri: string): void;

  recentThreads(): agent.Summary[];
  resume(threadId: string): void;
  showSubagent(threadId: string): void;
  dismissThread(threadId: string): void;
  readEarlier(turnId: string): agent.Page;
  readTurn(turnId: string): agent.TurnReport;
  fork(turnId: string): void;
  undo(turnId: string): void;
  rewind(itemId: string, then: "edit" | "resend"): void;
  /** Without a file, all that are undecided. */
  resolve(state: agent.HunkState, file?: MachineFile): void;
  openChanged(file: MachineFile): void;
  review(turnId: string, file?: MachineFile): void;
  openFile(target: FileTarget): void;
  openTerminal(terminalId: number): void;
  stopCommand(terminalId: number): void;
}

export interface Call {
  id: number;
  action: keyof Actions;
  args: unknown[];
}

export type Focus = "composer" | "approval";

/** The extension posts these in batches, in order. */
export type ToPanel =
  | { type: "view"; view: Partial<View> }
  | { type: "open"; snapshot: agent.Snapshot; draft: string }
  | { type: "putBack"; threadId: string; text: string }
  | { type: "takeFocus" }
  | { type: "leaving"; leaving: boolean }
  | { type: "typed"; text: string }
  | { type: "event"; event: TranscriptEvent }
  | { type: "focus"; target: Focus }
  | { type: "reply"; id: number; result?: unknown; error?: string };
