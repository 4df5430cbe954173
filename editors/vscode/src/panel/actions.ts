// What the panel's buttons and fields do.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import { documentUri, showDiff } from "../documents";
import { openFile } from "../links";
import { whileBusy } from "../notices";
import { resumeThread } from "../pickers/history";
import type * as agent from "../protocol/generated";
import { openReview, showChanged } from "../review/open";
import { resolveAll } from "../review/resolve";
import { rewind, undoTurn } from "../undo";
import type { Actions } from "./messages";

type Handlers = {
  [A in keyof Actions]: (...args: Parameters<Actions[A]>) => ReturnType<Actions[A]> | Thenable<ReturnType<Actions[A]>>;
};

/** The actions that the user did not ask for, whose failure is no news to them. */
export const lookUps: ReadonlySet<keyof Actions> = new Set([
  "searchFiles",
  "listSkills",
  "listSlashCommands",
  "recentThreads",
  "readTurn",
]);

interface Page extends Pick<Handlers, "ready" | "focusTaken" | "focusChanged"> {
  /** If a digit was not meant for a card after all, this puts it into the composer. */
  isAnswer: (digit: string) => boolean;
}

export function createActions(ctx: Ctx, { isAnswer, ...page }: Page): Handlers {
  const { sidecar, drafts } = ctx;
  const inThread = async <T extends object>(params: T): Promise<T & agent.ThreadParams> => ({
    ...(await ctx.threadParams()),
    ...params,
  });

  return {
    ...page,
    run: (command, argument) => vscode.commands.executeCommand(`${section}.${command}`, argument),
    copy: (text) => vscode.env.clipboard.writeText(text),
    tell: (severity, text) => ctx.notices.tell(severity, text),
    dismissNotices: () => ctx.notices.dismiss(),

    saveDraft: (threadId, text) => drafts.setText(threadId, text),
    attach: (input) => drafts.attach(input),
    detach: (index) => drafts.setAttachments(drafts.attachments.peek().toSpliced(index, 1)),
    leaveOutSelection: () => ctx.selection.clear(),
    send: (threadId, text) => ctx.send(threadId, text),
    withdraw: (itemId) => ctx.outbox.withdraw(itemId),
    searchFiles: async (query) => (await sidecar.request("agent/file/search", await inThread({ query }))).files,
    listSkills: async () => (await sidecar.request("agent/skill/list", await ctx.threadParams())).skills,
    listSlashCommands: async () => (await sidecar.request("agent/skill/list", await ctx.threadParams())).commands,

    answer: async (approvalId, answer, digit) => {
      if (digit && !isAnswer(digit)) return;
      const { threadId, kind } = ctx.approvals.open.peek().find((open) => open.approvalId === approvalId) ?? {};
      // Only a refusal carries a note to the model. With a yes it goes ahead as a message, to join the next step.
      const text = kind !== "question" && answer.decision.startsWith("accept") && answer.feedback;
      if (threadId && text) await ctx.outbox.send({ threadId, text, attachments: [] }, true);
      ctx.approvals.answer(approvalId, answer);
    },
    openProposal: async (approvalId, uri) => {
      const approval = ctx.approvals.open.peek().find((open) => open.approvalId === approvalId);
      const change = approval?.changes?.find((proposed) => proposed.uri === uri);
      if (!approval || !change) return;
      const file = { threadId: approval.threadId, environmentId: change.environmentId, uri };
      await showDiff(change, (side) => documentUri({ kind: "proposal", approvalId, ...file, side }), "proposed");
    },

    recentThreads: async () => (await sidecar.request("agent/thread/list", { limit: 4 })).threads,
    resume: (threadId) => resumeThread(ctx, threadId),
    showSubagent: (threadId) => ctx.switchThread(() => ctx.threads.showSubagent(threadId)),
    dismissThread: (threadId) => ctx.background.dismiss(threadId),
    readEarlier: async (before) => sidecar.request("agent/thread/read", await inThread({ before })),
    readTurn: async (turnId) => sidecar.request("agent/turn/context", await inThread({ turnId })),
    fork: async (turnId) => {
      const turn = await inThread({ turnId });
      await ctx.switchThread(() => ctx.threads.fork(turn));
    },
    undo: async (turnId) => undoTurn(ctx, await inThread({ turnId })),
    rewind: async (itemId, then) => {
      await rewind(ctx, itemId, then);
      await vscode.commands.executeCommand(`${section}.open`);
    },
    resolve: async (state, file) =>
      resolveAll(ctx, state, await inThread({ wholeThread: true, undecided: true }), file),
    openChanged: async (file) => showChanged(ctx, await inThread({ wholeThread: true, undecided: true }), file),
    review: async (turnId, file) => openReview(ctx, await inThread({ turnId }), file),
    openFile: (target) => openFile(ctx, target),
    openTerminal: async (terminalId) => ctx.terminals.show(await inThread({ terminalId })),
    stopCommand: async (terminalId) => {
      await whileBusy("Ending the command", sidecar.request("agent/terminal/kill", await inThread({ terminalId })));
    },
  };
}
