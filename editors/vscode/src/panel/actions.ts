// What the panel's buttons and fields do.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import { showDiff } from "../documents";
import { resumeThread } from "../pickers/history";
import type * as agent from "../protocol/generated";
import { openReview } from "../review";
import { rewind, undoTurn } from "../undo";
import type { Actions } from "./messages";

type Handlers = {
  [A in keyof Actions]: (...args: Parameters<Actions[A]>) => ReturnType<Actions[A]> | Thenable<ReturnType<Actions[A]>>;
};

/** The actions that the user did not ask for, whose failure is no news to them. */
export const lookUps: ReadonlySet<keyof Actions> = new Set(["searchFiles", "listSkills", "recentThreads"]);

export function createActions(ctx: Ctx, ready: () => Promise<void>): Handlers {
  const { sidecar, drafts } = ctx;
  const inThread = async <T extends object>(params: T): Promise<T & agent.ThreadParams> => ({
    ...(await ctx.threadParams()),
    ...params,
  });

  return {
    ready,
    run: (command) => vscode.commands.executeCommand(`${section}.${command}`),
    copy: (text) => vscode.env.clipboard.writeText(text),
    warn: (text) => ctx.tell("warning", text),
    dismiss: (text) => void (ctx.notices.value = ctx.notices.peek().filter((notice) => notice.text !== text)),

    saveDraft: (threadId, text) => drafts.setText(threadId, text),
    attach: (input) => drafts.setAttachments([...drafts.attachments.peek(), input]),
    detach: (index) => drafts.setAttachments(drafts.attachments.peek().toSpliced(index, 1)),
    leaveOutSelection: () => ctx.selection.clear(),
    send: (text) => ctx.send(text),
    searchFiles: async (query) => (await sidecar.request("agent/file/search", await inThread({ query }))).files,
    listSkills: async () => (await sidecar.request("agent/skill/list", await ctx.threadParams())).skills,

    answer: (approvalId, answer) => ctx.approvals.answer(approvalId, answer),
    openProposal: async (approvalId, uri) => {
      const approval = ctx.approvals.open.peek().find((open) => open.approvalId === approvalId);
      const change = approval?.changes?.find((proposed) => proposed.uri === uri);
      if (!approval || !change) return;
      const file = { threadId: approval.threadId, environmentId: change.environmentId, uri };
      await showDiff(change, (side) => ({ kind: "proposal", approvalId, ...file, side }), "proposed");
    },

    recentThreads: async () => (await sidecar.request("agent/thread/list", { limit: 4 })).threads,
    resume: (threadId) => resumeThread(ctx, threadId),
    readEarlier: async (before) => sidecar.request("agent/thread/read", await inThread({ before })),
    readTurn: async (turnId) => sidecar.request("agent/turn/context", await inThread({ turnId })),
    fork: async (turnId) => {
      const turn = await inThread({ turnId });
      await ctx.switchThread(() => ctx.threads.fork(turn));
    },
    undo: async (turnId) => undoTurn(ctx, await inThread({ turnId })),
    rewind: (itemId) => rewind(ctx, itemId),
    review: async (turnId, file) => openReview(ctx, await inThread({ turnId }), file),
    openFile: async (target) => ctx.documents.openFile((await ctx.thread()).threadId, target),
    openTerminal: async (terminalId) => ctx.terminals.show(await inThread({ terminalId })),
    stopCommand: async (terminalId) => {
      await sidecar.request("agent/terminal/kill", await inThread({ terminalId }));
    },
  };
}
