// The one object that owns the sidecar and the state that the extension shows.

import { setTimeout } from "node:timers/promises";
import { computed, signal } from "@preact/signals-core";
import * as vscode from "vscode";
import { Approvals } from "./approvals";
import { Background } from "./background";
import { findBinary } from "./bootstrap";
import { Diagnostics } from "./diagnostics";
import { closeDiffs, Documents, sameFile, type Source } from "./documents";
import { Drafts } from "./drafts";
import { moveKeys } from "./keys";
import { noChoices } from "./labels";
import { ModelChoice } from "./modelChoice";
import { Notices } from "./notices";
import { Outbox } from "./outbox";
import type { Problem } from "./panel/messages";
import { offerPort } from "./ports";
import type * as agent from "./protocol/generated";
import { ReviewPage } from "./review/page";
import { Reviews } from "./review/reviews";
import { LiveSelection } from "./selection";
import { refusalOf, Sidecar } from "./sidecar";
import { Store } from "./store";
import { Terminals } from "./terminals";
import { messageOf } from "./text";
import { Threads } from "./threads";
import { addWorkspaceFolders, declareTools } from "./threadSetup";
import { callTool } from "./tools";
import { Unfinished } from "./unfinished";
import { Work } from "./work";

const restart = { label: "Restart", command: "restart" } as const;
const showLog = { label: "Show log", command: "showLog" } as const;
/** A sidecar that is stuck must not hold up its own restart. */
const closeWaitMs = 5000;

/** An error that the panel already shows as its problem. */
export class Unavailable extends Error {}

export class Ctx {
  readonly log = vscode.window.createOutputChannel("Agent Sidecar", { log: true });
  readonly sidecar = new Sidecar(this.log);
  readonly approvals = new Approvals(this.sidecar);
  readonly documents = new Documents((source) => this.textOf(source));
  readonly selection = new LiveSelection();
  readonly notices = new Notices(this.log);
  readonly model: ModelChoice;
  readonly threads: Threads;
  readonly background: Background;
  readonly drafts: Drafts;
  readonly outbox: Outbox;
  readonly unfinished: Unfinished;
  readonly reviews: Reviews;
  readonly reviewPage: ReviewPage;
  readonly terminals: Terminals;
  readonly work: Work;

  readonly problem = signal<Problem | null>(null);
  readonly environments = signal<agent.Environment[]>([]);
  readonly choices = signal(noChoices);
  /** Whether the last message was refused for want of a model or its key. */
  readonly modelRefused = signal(false);
  readonly needsModel = computed(() => this.modelRefused.value || this.threads.current.value?.settings.model === "");

  /** Whether this sidecar has looked for threads that were left at work. */
  private pickedUp = false;
  /** The last of the starts, stops and changes of thread, which run one at a time. */
  private transition: Promise<unknown> = Promise.resolve();

  constructor(readonly extension: vscode.ExtensionContext) {
    const store = new Store(extension);
    this.model = new ModelChoice(this.sidecar, store);
    this.threads = new Threads(this.sidecar, store, this.model);
    this.background = new Background(this.sidecar, this.threads, store);
    this.terminals = new Terminals(this.sidecar, this.threads, store);
    this.work = new Work(this.sidecar, this.threads, store);
    this.drafts = new Drafts(store);
    this.outbox = new Outbox(this.sidecar, store, this.drafts);
    this.unfinished = new Unfinished(this.sidecar, store);
    this.reviews = new Reviews(this.sidecar, this.threads, this.documents);
    this.reviewPage = new ReviewPage(this);
    const diagnostics = new Diagnostics(this.sidecar);
    extension.subscriptions.push(this.log, this.selection, this.reviews, this.terminals, diagnostics);

    this.sidecar.handle("agent/tool/call", callTool);
    this.sidecar.on("agent/warning", ({ message }) => this.notices.tell("warning", message));
    this.sidecar.on("agent/port/listening", (listening) => {
      offerPort(this, listening).catch((error: unknown) => this.notices.tell("error", messageOf(error)));
    });
    this.sidecar.on("agent/turn/started", ({ threadId }) => this.drafts.settle(threadId));
    this.sidecar.on("agent/thread/stale", ({ threadId }) => {
      this.switchThread(() => this.reopen(threadId)).catch((error: unknown) => {
        if (!(error instanceof Unavailable)) this.notices.tell("error", messageOf(error));
      });
    });
    this.sidecar.on("agent/environment/changed", (changed) => {
      this.environments.value = withLatest(this.environments.peek(), [changed]);
    });
    this.sidecar.onDidStop(({ crash }) => {
      if (crash) this.problem.value = { title: "The sidecar stopped", reason: crash, remedies: [restart, showLog] };
    });
    this.threads.onDidOpen((snapshot) => {
      this.problem.value = null;
      this.drafts.open(snapshot.threadId, snapshot.turns.length === 0);
      this.outbox.recover(snapshot);
    });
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

  /** Starts the sidecar but no thread, since mending the configuration must work without one. */
  started(): Promise<void> {
    return this.inTurn(async () => {
      if (!this.sidecar.isRunning) await this.start();
    });
  }

  /** Runs a change of thread, with the sidecar started. */
  switchThread(change: () => Promise<void>): Promise<void> {
    return this.inTurn(async () => {
      if (!this.sidecar.isRunning) await this.start();
      const [shown, told] = [this.threads.current.peek(), this.notices.shown.peek()];
      try {
        await change();
      } catch (error) {
        throw this.threads.current.peek() ? error : this.fail(threadProblem(error));
      }
      if (shown && !this.threads.isCurrent(shown.threadId)) {
        this.notices.dismiss((notice) => told.includes(notice));
        this.modelRefused.value = false;
      }
      await declareTools(this);
      await addWorkspaceFolders(this);
      if (this.pickedUp) return;
      this.pickedUp = true;
      await this.background.pickUp();
    });
  }

  async restart(): Promise<void> {
    await this.inTurn(async () => {
      // A thread that was picked up runs in an earlier sidecar, and would go on there.
      const open = [this.threads.current.peek(), this.threads.parent.peek(), ...this.background.threads.peek()];
      const closing = open
        .filter((thread) => thread !== null)
        .map(({ threadId }) => this.sidecar.request("agent/thread/close", { threadId }));
      await Promise.race([Promise.allSettled(closing), setTimeout(closeWaitMs)]);
      await this.sidecar.stop();
    });
    await this.thread();
  }

  async update(settings: agent.Update): Promise<void> {
    const state = await this.sidecar.request("agent/thread/update", { ...(await this.threadParams()), settings });
    if (settings.model) this.modelRefused.value = false;
    if (settings.model !== undefined || settings.reasoningEffort !== undefined) await this.model.keep(state.settings);
    if (settings.environments) await addWorkspaceFolders(this, state);
  }

  /** Sends words with the draft's attachments and the selection. If that fails, they return to the draft. */
  async send(typedIn: string, text: string): Promise<void> {
    const { threadId, activeTurnId } = await this.thread().catch((error: unknown) => {
      this.drafts.putBack(typedIn, text, []);
      throw error;
    });
    const attachments = [...this.drafts.attachments.peek(), this.selection.current.peek()].filter(
      (part) => part !== null,
    );
    this.drafts.setAttachments([]);
    this.selection.clear();
    this.notices.dismiss();
    try {
      await this.outbox.send({ threadId, text: text.trim() ? text : "", attachments }, Boolean(activeTurnId));
      this.modelRefused.value = false;
    } catch (error) {
      this.modelRefused.value = refusalOf(error)?.noModel ?? false;
      throw error;
    }
  }

  /** Removes what the extension keeps of a deleted thread. */
  forget(threadId: string): void {
    for (const keeper of [this.drafts, this.outbox, this.unfinished, this.background, this.terminals])
      keeper.delete(threadId);
  }

  /** Opens again a thread that another client has rewound or deleted, or whose sidecar has gone. */
  private async reopen(threadId: string): Promise<void> {
    if (!this.threads.isCurrent(threadId) && this.threads.parent.peek()?.threadId !== threadId) return;
    this.threads.current.value = this.threads.parent.value = null;
    await this.threads.restore();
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
        reason: "The agent works in this window's folders.",
        remedies,
      });
    }
    this.pickedUp = false;
    this.problem.value = null;
    this.notices.dismiss();
    this.modelRefused.value = false;
    this.environments.value = [];
    try {
      await this.sidecar.start({ binary: await findBinary(this.extension), folder });
    } catch (error) {
      const remedies = [restart, { label: "Open settings", command: "openSettings" } as const, showLog];
      throw this.fail({ title: "The sidecar could not start", reason: messageOf(error), remedies });
    }
    this.choices.value = this.sidecar.extension?.choices ?? noChoices;
    await moveKeys(this.extension.secrets, this.sidecar).catch((error: unknown) => {
      this.notices.tell(
        "warning",
        `Your API keys are still in VS Code's secret storage, and unused: ${messageOf(error)}`,
      );
    });
    // A broken environments.toml fails this too, and is reported when the thread is opened.
    const listed = await this.sidecar.request("agent/environment/list", {}).catch(() => undefined);
    // A change that came ahead of the list may be newer than it.
    this.environments.value = withLatest(listed?.environments ?? [], this.environments.peek());
  }

  async listEnvironments(): Promise<void> {
    this.environments.value = (await this.sidecar.request("agent/environment/list", {})).environments;
  }

  private fail(problem: Problem): Unavailable {
    this.log.error(`${problem.title}: ${problem.reason}`);
    this.problem.value = problem;
    return new Unavailable(problem.reason);
  }

  private async textOf(source: Source): Promise<string> {
    await this.thread();
    switch (source.kind) {
      case "report": {
        const { threadId, turnId } = source;
        return JSON.stringify(await this.sidecar.request("agent/turn/context", { threadId, turnId }), null, 2);
      }
      case "review":
        return this.reviews.textOf(source);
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
        remedies: [
          retry,
          { label: "Edit configuration", command: "openConfig" },
          { label: "Set up a model", command: "setUpModel" },
          startAfresh,
        ],
      };
}
