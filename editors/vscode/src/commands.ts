// Every command, by the name that package.json gives it after "agentSidecar.".

import * as vscode from "vscode";
import { section } from "./config";
import { openConfig } from "./configFiles";
import type { Ctx } from "./ctx";
import { diagnosticsOf } from "./diagnostics";
import { documentUri, locate } from "./documents";
import type { PanelCommand } from "./panel/messages";
import type { Panel } from "./panel/panel";
import { deleteThread, renameThread, showHistory } from "./pickers/history";
import { pickEffort, pickModel, setUpModel } from "./pickers/models";
import { listCommands, listServers } from "./pickers/resources";
import { addFolder, pickEnvironments, pickMode, pickPermissions, pickSchema } from "./pickers/settings";
import { listPorts } from "./ports";
import type * as agent from "./protocol/generated";
import { openReview, resolveHunks, type HunkSet } from "./review";
import { selectionOf } from "./selection";
import { pickRewind, redoTurn, undoTurn } from "./undo";

type Command = (argument?: unknown) => unknown;

export function createCommands(ctx: Ctx, panel: Panel): Record<string, Command> {
  const { sidecar, threads } = ctx;
  const onThread = (
    method: `agent/turn/${"interrupt" | "continue" | "retry"}` | "agent/thread/compact" | "agent/plan/execute",
  ): Command => {
    return async () => sidecar.request(method, await ctx.threadParams());
  };
  const thenReveal = (command: Command): Command => {
    return async (argument) => {
      await command(argument);
      await panel.reveal("composer");
    };
  };
  const attach = async (input: agent.Input): Promise<void> => {
    await ctx.thread();
    ctx.drafts.setAttachments([...ctx.drafts.attachments.peek(), input]);
  };

  return {
    open: () => panel.reveal(ctx.approvals.open.peek().length > 0 ? "approval" : "composer"),
    newThread: thenReveal(() => ctx.switchThread(() => threads.start())),
    history: () => showHistory(ctx),
    forkThread: thenReveal(async () => {
      const threadId = threads.current.peek()?.threadId ?? threads.lastId ?? (await ctx.thread()).threadId;
      await ctx.switchThread(() => threads.fork({ threadId }));
    }),
    renameThread: async () => renameThread(ctx, await ctx.thread()),
    deleteThread: async () => deleteThread(ctx, await ctx.thread()),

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

    pickModel: () => pickModel(ctx),
    pickEffort: () => pickEffort(ctx),
    pickMode: () => pickMode(ctx),
    pickSchema: () => pickSchema(ctx),
    addFolder: () => addFolder(ctx),
    pickPermissions: () => pickPermissions(ctx),
    pickEnvironments: () => pickEnvironments(ctx),
    listCommands: () => listCommands(ctx),
    listPorts: () => listPorts(ctx),
    listServers: async () => (await listServers(ctx)) && panel.reveal("composer"),

    addSelection: thenReveal(async () => {
      const editor = activeEditor();
      await attach(selectionOf(editor) ?? fileInput(editor.document.uri));
      ctx.selection.clear();
    }),
    addFile: thenReveal((uri) => attach(fileInput(uri instanceof vscode.Uri ? uri : activeEditor().document.uri))),
    addProblems: thenReveal(() => {
      const diagnostics = diagnosticsOf(activeEditor().document.uri);
      if (diagnostics.length === 0) throw new Error("This file has no problems.");
      return attach({ type: "diagnostics", diagnostics });
    }),

    review: async (turn) => openReview(ctx, having<agent.TurnParams>(turn, "turnId") ?? (await ctx.threadParams())),
    reviewThread: async () => openReview(ctx, { ...(await ctx.threadParams()), wholeThread: true }),
    keepHunk: (set) => resolveHunks(ctx, "kept", having<HunkSet>(set, "hunks")),
    revertHunk: (set) => resolveHunks(ctx, "reverted", having<HunkSet>(set, "hunks")),
    undo: thenReveal(async () => undoTurn(ctx, await ctx.threadParams())),
    redo: thenReveal(() => redoTurn(ctx)),
    rewind: thenReveal(() => pickRewind(ctx)),

    setUpModel: () => setUpModel(ctx),
    forgetKeys: async () => {
      await ctx.keys.clear();
      await ctx.restart();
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

function activeEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Error("Open a file first.");
  return editor;
}

function fileInput(uri: vscode.Uri): agent.Input {
  const file = locate(uri);
  if (!file) throw new Error("Only a saved file can be added to a message.");
  return { type: "file", ...file };
}
