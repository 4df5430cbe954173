// The one object that owns the sidecar and the state that the extension shows.

import { computed, signal } from "@preact/signals-core";
import * as vscode from "vscode";
import { Approvals } from "./approvals";
import { findBinary } from "./bootstrap";
import { Keys, toolsSetting } from "./config";
import { readDiagnostics } from "./diagnostics";
import { closeDiffs, Documents, sameFile, type Source } from "./documents";
import { Drafts } from "./drafts";
import { noChoices } from "./labels";
import type { Notice, Problem } from "./panel/messages";
import { offerPort } from "./ports";
import type * as agent from "./protocol/generated";
import { readChange } from "./review";
import { LiveSelection } from "./selection";
import { refusalOf, Sidecar } from "./sidecar";
import { Steering } from "./steering";
import { Store } from "./store";
import { Terminals } from "./terminals";
import { messageOf } from "./text";
import { Threads } from "./threads";
import { callTool, declaredTools } from "./tools";

const restart = { label: "Restart", command: "restart" } as const;
const showLog = { label: "Show log", command: "showLog" } as const;

/** An error that the panel already shows as its problem. */
export class Unavailable extends Error {}

export class Ctx {
  readonly log = vscode.window.createOutputChannel("Agent Sidecar", { log: true });
  readonly sidecar = new Sidecar(this.log);
  readonly approvals = new Approvals(this.sidecar);
  readonly terminals = new Terminals(this.sidecar);
  readonly documents = new Documents(this.sidecar, (source) => this.textOf(source));
  readonly selection = new LiveSelection();
  readonly threads: Threads;
  readonly drafts: Drafts;
  readonly steering: Steering;
  readonly keys: Keys;

  readonly problem = signal<Problem | null>(null);
  readonly notices = signal<Notice[]>([]);
  readonly environments = signal<agent.Environment[]>([]);
  readonly choices = signal(noChoices);
  /** Whether the last message was refused for want of a model or its key. */
  readonly modelRefused = signal(false);
  readonly needsModel = computed(() => this.modelRefused.value || this.threads.current.value?.settings.model === "");

  /** The last of the starts, stops and changes of thread, which run one at a time. */
  private transition: Promise<unknown> = Promise.resolve();

  constructor(readonly extension: vscode.ExtensionContext) {
    const store = new Store(extension);
    this.threads = new Threads(this.sidecar, store);
    this.drafts = new Drafts(store);
    this.steering = new Steering(this.sidecar, this.drafts);
    this.keys = new Keys(extension.secrets);
    extension.subscriptions.push(this.log, this.selection);

    this.sidecar.handle("agent/diagnostics/read", readDiagnostics);
    this.sidecar.handle("agent/tool/call", callTool);
    this.sidecar.on("agent/warning", ({ message }) => this.tell("warning", message));
    this.sidecar.on("agent/port/listening", (listening) => {
      offerPort(this, listening).catch((error: unknown) => this.tell("error", messageOf(error)));
    });
    this.sidecar.on("agent/turn/started", ({ threadId }) => this.drafts.settle(threadId));
    this.sidecar.on("agent/environment/changed", (changed) => {
      this.environments.value = withLatest(this.environments.peek(), [changed]);
    });
    this.sidecar.onDidStop(({ crash }) => {
      if (crash) this.problem.value = { title: "The sidecar stopped", reason: crash, remedies: [restart, showLog] };
    });
    this.threads.onDidOpen(() => (this.problem.value = null));
    this.approvals.onDidSettle(
      (id) => void closeDiffs((source) => source.kind === "proposal" && source.approvalId === id),
    );
  }

  /** Returns the thread on show, first starting whatever that takes. */
  async thread(): Promise<agent.State> {
    await this.transition;
    if (!this.threads.current.peek()) {
      await this.switchThread(async () => {
        if (!this.threads.current.peek()) await this.threads.restore();
      });
    }
    const thread = this.threads.current.peek();
    if (!thread) throw new Unavailable("The sidecar stopped.");
    return thread;
  }

  async threadParams(): Promise<agent.ThreadParams> {
    return { threadId: (await this.thread()).threadId };
  }

  /** Runs a change of thread, with the sidecar started. */
  switchThread(change: () => Promise<void>): Promise<void> {
    return this.inTurn(async () => {
      if (!this.sidecar.isRunning) await this.start();
      try {
        await change();
      } catch (error) {
        throw this.threads.current.peek() ? error : this.fail(threadProblem(error));
      }
      await this.declareTools();
    });
  }

  /** Gives the thread on show the tools that the settings name. If they are refused, it goes on as it was. */
  async declareTools(): Promise<void> {
    const thread = this.threads.current.peek();
    if (!thread) return;
    this.notices.value = this.notices.peek().filter(({ text }) => !text.startsWith(toolsSetting));
    try {
      const dynamicTools = declaredTools();
      if (dynamicTools.length + thread.settings.dynamicTools.length === 0) return;
      await this.sidecar.request("agent/thread/update", { threadId: thread.threadId, settings: { dynamicTools } });
    } catch (error) {
      this.tell("error", `${toolsSetting}: ${messageOf(error)}`);
    }
  }

  async restart(): Promise<void> {
    await this.inTurn(() => this.sidecar.stop());
    await this.thread();
  }

  async update(settings: agent.Update): Promise<void> {
    await this.sidecar.request("agent/thread/update", { ...(await this.threadParams()), settings });
    if (settings.model) this.modelRefused.value = false;
  }

  /** Sends words with the draft's attachments and the selection, which stay if it is refused. */
  async send(text: string): Promise<void> {
    const { threadId, activeTurnId } = await this.thread();
    const parts = [...this.drafts.attachments.peek(), this.selection.current.peek()].filter((part) => part !== null);
    const input: agent.Input[] = text.trim() ? [{ type: "text", text }, ...parts] : parts;
    this.notices.value = [];
    try {
      const request = this.sidecar.request("agent/turn/steer", { threadId, input });
      const message = { threadId, text: text.trim() ? text : "", attachments: parts };
      await (activeTurnId ? this.steering.track(message, request) : request);
    } catch (error) {
      this.modelRefused.value = refusalOf(error)?.noModel ?? false;
      throw error;
    }
    this.modelRefused.value = false;
    this.drafts.setAttachments(this.drafts.attachments.peek().filter((part) => !parts.includes(part)));
    this.selection.clear();
  }

  /** Shows a notice in the panel until it is dismissed or the next message is sent. */
  tell(severity: Notice["severity"], text: string): void {
    if (severity === "error") this.log.error(text);
    this.notices.value = [...this.notices.peek().filter((notice) => notice.text !== text), { severity, text }].slice(
      -5,
    );
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.transition.then(work);
    this.transition = done.catch(() => undefined);
    return done;
  }

  private async start(): Promise<void> {
    const folder = vscode.workspace.workspaceFolders?.[0];
    if (!folder) {
      const remedies = [{ label: "Open folder", command: "openFolder" } as const];
      throw this.fail({
        title: "No folder is open",
        reason: "The agent works in this window's first folder.",
        remedies,
      });
    }
    this.problem.value = null;
    this.notices.value = [];
    this.modelRefused.value = false;
    this.environments.value = [];
    try {
      await this.sidecar.start({ binary: await findBinary(this.extension), folder, env: await this.keys.all() });
    } catch (error) {
      const remedies = [restart, { label: "Open settings", command: "openSettings" } as const, showLog];
      throw this.fail({ title: "The sidecar could not start", reason: messageOf(error), remedies });
    }
    this.choices.value = this.sidecar.extension?.choices ?? noChoices;
    // A broken environments.toml fails this too, and is reported when the thread is opened.
    const listed = await this.sidecar.request("agent/environment/list", {}).catch(() => undefined);
    // A change that came ahead of the list may be newer than it.
    this.environments.value = withLatest(listed?.environments ?? [], this.environments.peek());
  }

  /** The sidecar rereads its files for each turn, so a saved one only has to show in the list of machines. */
  async followConfig(): Promise<void> {
    if (this.problem.peek()) await this.restart();
    else this.environments.value = (await this.sidecar.request("agent/environment/list", {})).environments;
  }

  private fail(problem: Problem): Unavailable {
    this.log.error(`${problem.title}: ${problem.reason}`);
    this.problem.value = problem;
    return new Unavailable(problem.reason);
  }

  private async textOf(source: Source): Promise<string> {
    await this.thread();
    switch (source.kind) {
      case "file": {
        const { threadId, environmentId, uri } = source;
        return (await this.sidecar.request("agent/file/read", { threadId, environmentId, path: uri })).text;
      }
      case "report": {
        const { threadId, turnId } = source;
        return JSON.stringify(await this.sidecar.request("agent/turn/context", { threadId, turnId }), null, 2);
      }
      case "review": {
        const { change } = await readChange(this, source);
        return change?.binary ? "This file is not text, so its content is not shown.\n" : (change?.[source.side] ?? "");
      }
      case "proposal": {
        const approval = this.approvals.open.peek().find(({ approvalId }) => approvalId === source.approvalId);
        return approval?.changes?.find((change) => sameFile(change, source))?.[source.side] ?? "";
      }
    }
  }
}

function withLatest(known: agent.Environment[], latest: agent.Environment[]): agent.Environment[] {
  return [...new Map([...known, ...latest].map((environment) => [environment.id, environment])).values()];
}

function threadProblem(error: unknown): Problem {
  const reason = messageOf(error);
  const retry = { label: "Try again", command: "restart" } as const;
  const startAfresh = { label: "New thread", command: "newThread" } as const;
  return refusalOf(error)?.kind === "locked"
    ? {
        title: "This thread is open elsewhere",
        reason,
        remedies: [{ label: "Fork it", command: "forkThread" }, startAfresh, retry],
      }
    : {
        title: "The thread could not be opened",
        reason,
        remedies: [retry, { label: "Edit configuration", command: "openConfig" }, startAfresh],
      };
}
