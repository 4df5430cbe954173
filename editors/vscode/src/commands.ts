// Every command, by the name that package.json gives it after "agentSidecar.".

import * as vscode from "vscode";
import { section } from "./config";
import { openConfig } from "./configFiles";
import type { Ctx } from "./ctx";
import { diagnosticsOf } from "./diagnostics";
import { documentUri } from "./documents";
import { oldKeys } from "./keys";
import { machineCommands } from "./machines/commands";
import type { MachineFile, PanelCommand } from "./panel/messages";
import type { Panel } from "./panel/panel";
import { fileInput, pickAttachment } from "./pickers/attachments";
import { deleteThread, renameThread, showHistory } from "./pickers/history";
import { pickEffort, pickModel } from "./pickers/models";
import { askText } from "./pickers/pick";
import { cancelInput } from "./pickers/present";
import { setUpModel } from "./pickers/providers";
import { listCommands, listServers } from "./pickers/resources";
import { addFolder, pickEnvironments, pickMode, pickPermissions, pickSchema } from "./pickers/settings";
import { listPorts } from "./ports";
import type * as agent from "./protocol/generated";
import { openReview, scopeInFront, showChanged, showNext } from "./review/open";
import { resolveAll, resolveHunks, type HunkSet } from "./review/resolve";
import { selectionOf } from "./selection";
import { pickRewind, redoTurn, undoTurn } from "./undo";

type Command = (argument?: unknown) => unknown;

/** The commands after which users type at once. */
export const leadingToComposer = [
  "open",
  "newThread",
  "newWorktree",
  "forkThread",
  "addSelection",
  "addFile",
  "addProblems",
];

export function createCommands(ctx: Ctx, panel: Panel): Record<string, Command> {
  const { sidecar, threads } = ctx;
  const onThread = (
    method:
      | `agent/turn/${"interrupt" | "continue" | "retry"}`
      | "agent/thread/compact"
      | "agent/plan/execute"
      | "agent/worktree/apply",
  ): Command => {
    return async () => sidecar.request(method, await ctx.threadParams());
  };
  const thenReveal = (command: Command): Command => {
    return async (argument) => {
      await command(argument);
      await panel.reveal();
    };
  };
  /** The focus moves first, or words typed meanwhile would go into a file, and over its selection. */
  const whileTyping = (command: Command): Command => {
    return (argument) => Promise.all([command(argument), panel.focusComposer()]);
  };
  const attach = async (input: agent.Input): Promise<void> => {
    await ctx.thread();
    ctx.drafts.attach(input);
  };

  /** The review page names its scope, and may name a file. */
  const resolveShown = (state: agent.HunkState): Command => {
    return async (argument) => {
      const given = having<agent.ReviewReadParams & { file?: MachineFile }>(argument, "threadId");
      const { file, ...scope } = given ?? { ...scopeInFront(ctx, await ctx.threadParams()), file: undefined };
      await resolveAll(ctx, state, scope, file);
    };
  };

  return {
    ...machineCommands(ctx),
    cancelInput,
    open: () => panel.focusComposer(),
    typeIntoComposer: (argument) => panel.takeKey(having<{ key: string }>(argument, "key")?.key ?? ""),
    goToApproval: () => panel.focusCard(),
    newThread: () => panel.leaveFor(() => threads.start()),
    newWorktree: () => panel.leaveFor(() => threads.start(true)),
    applyWorktree: thenReveal(onThread("agent/worktree/apply")),
    history: () => showHistory(ctx),
    forkThread: async () => {
      const threadId = threads.current.peek()?.threadId ?? threads.lastId ?? (await ctx.thread()).threadId;
      await panel.leaveFor(() => threads.fork({ threadId }));
    },
    renameThread: async (title) => renameThread(ctx, await ctx.thread(), typed(title)),
    deleteThread: thenReveal(async () => deleteThread(ctx, await ctx.thread())),

    stop: onThread("agent/turn/interrupt"),
    stopAndContinue: onThread("agent/turn/continue"),
    retry: onThread("agent/turn/retry"),
    compact: onThread("agent/thread/compact"),
    executePlan: onThread("agent/plan/execute"),
    showTurn: async () => {
      const thread = await ctx.threadParams();
      const { turnId } = await sidecar.request("agent/turn/context", thread);
      await ctx.documents.show(documentUri({ kind: "report", ...thread, turnId }));
    },

    pickModel: (name) => pickModel(ctx, typed(name)),
    pickEffort: (name) => pickEffort(ctx, typed(name)),
    pickMode: (name) => pickMode(ctx, typed(name)),
    pickSchema: () => pickSchema(ctx),
    addFolder: thenReveal(() => addFolder(ctx)),
    pickPermissions: () => pickPermissions(ctx),
    pickEnvironments: () => pickEnvironments(ctx),
    listCommands: () => listCommands(ctx),
    listPorts: () => listPorts(ctx),
    listServers: async () => (await listServers(ctx)) && panel.reveal(),

    attach: async () => (await pickAttachment(ctx)) && panel.reveal(),
    addSelection: whileTyping(async () => {
      const editor = activeEditor();
      await attach(selectionOf(editor) ?? fileInput(editor.document.uri));
      ctx.selection.clear();
    }),
    addFile: whileTyping((uri) => attach(fileInput(uri instanceof vscode.Uri ? uri : activeEditor().document.uri))),
    addProblems: whileTyping(() => {
      const diagnostics = diagnosticsOf(activeEditor().document.uri);
      if (diagnostics.length === 0) throw new Error("This file has no problems.");
      return attach({ type: "diagnostics", diagnostics });
    }),

    reviewCode: async (words) => {
      const command =
        typeof words === "string"
          ? words
          : await askText({
              title: "Review code",
              prompt: "Leave it empty for your uncommitted work",
              placeHolder: "base BRANCH, commit SHA, on MACHINE, and what to look at most",
            });
      if (command === undefined) return;
      await sidecar.request("agent/codeReview/start", { ...(await ctx.threadParams()), command });
      await panel.reveal();
    },
    dismissFinding: (comment) => having<vscode.CommentThread>(comment, "comments")?.dispose(),
    review: async (turn) =>
      openReview(ctx, having<agent.ReviewReadParams>(turn, "threadId") ?? (await ctx.threadParams())),
    reviewThread: async () => openReview(ctx, { ...(await ctx.threadParams()), wholeThread: true }),
    reviewUndecided: async () => openReview(ctx, { ...(await ctx.threadParams()), wholeThread: true, undecided: true }),
    showChange: (argument) => {
      const target = having<agent.ReviewReadParams & { file: MachineFile; line?: number }>(argument, "file");
      if (!target) return;
      const { file, line, ...scope } = target;
      return line ? showChanged(ctx, scope, file, line) : openReview(ctx, scope, file);
    },
    keepAll: resolveShown("kept"),
    revertAll: resolveShown("reverted"),
    nextChange: () => showNext(ctx, "change"),
    nextFile: () => showNext(ctx, "file"),
    keepHunk: (set) => resolveHunks(ctx, "kept", having<HunkSet>(set, "hunks")),
    revertHunk: (set) => resolveHunks(ctx, "reverted", having<HunkSet>(set, "hunks")),
    undo: thenReveal(async () => undoTurn(ctx, await ctx.threadParams())),
    redo: thenReveal(() => redoTurn(ctx)),
    rewind: thenReveal(() => pickRewind(ctx)),

    setUpModel: thenReveal(() => setUpModel(ctx)),
    forgetKeys: async () => {
      await ctx.extension.secrets.delete(oldKeys);
      await ctx.started();
      await ctx.sidecar.request("agent/model/forgetKeys", {});
      ctx.notices.tell("info", "The stored API keys are removed.");
    },
    openConfig: () => openConfig(ctx),
    openSettings: () => vscode.commands.executeCommand("workbench.action.openSettings", section),
    openFolder: () => vscode.commands.executeCommand("vscode.openFolder"),
    showLog: () => ctx.log.show(),
    restart: () => ctx.restart(),
  } satisfies Record<PanelCommand, Command> & Record<string, Command>;
}

/** Tells a lens's argument from the one that a menu passes. */
function having<T extends object>(argument: unknown, key: keyof T): T | undefined {
  return argument instanceof Object && key in argument ? (argument as T) : undefined;
}

/** What follows a slash command. */
function typed(argument: unknown): string | undefined {
  return typeof argument === "string" && argument ? argument : undefined;
}

function activeEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Error("Open a file first.");
  return editor;
}
