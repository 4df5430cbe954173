// The sidebar view. Its webview keeps nothing that it cannot be given again.

import { effect, signal } from "@preact/signals-core";
import * as vscode from "vscode";
import { section } from "../config";
import { setContext } from "../contextKeys";
import { Unavailable, type Ctx } from "../ctx";
import { count, inputLabel } from "../labels";
import type { Composer } from "../pickers/present";
import type * as agent from "../protocol/generated";
import { messageOf, oneLine } from "../text";
import { createActions, lookUps } from "./actions";
import { loadPage } from "./html";
import { transcriptMethods, type Call, type ToPanel, type TranscriptEvent, type View } from "./messages";
import { takeStrayKeys } from "./strayKeys";

export const viewId = `${section}.panel`;

/** A message to a webview is slow, so those of one frame travel together. */
const batchMs = 16;
/** A page that is frozen must not keep a picker open. */
const focusWaitMs = 3000;

export class Panel implements vscode.WebviewViewProvider, Composer {
  readonly visible = signal(false);
  /** Whether a page is there and has been given its thread, so that it can take keys. */
  readonly loaded = signal(false);
  private hasFocus = false;
  /** The page learns late that the user has asked for the composer, as by a click on New Thread. */
  private digitsAnswer = false;
  private view: vscode.WebviewView | undefined;
  /** Ends the updates to the page, and is set only while one is listening. */
  private mirror: vscode.Disposable | undefined;
  private queue: ToPanel[] = [];
  private focusOnLoad = false;
  private undelivered = "";
  private passedOn = "";
  private readonly awaitingFocus: (() => void)[] = [];
  private readonly actions: ReturnType<typeof createActions>;

  constructor(private readonly ctx: Ctx) {
    this.actions = createActions(ctx, {
      ready: () => this.load(),
      focusTaken: () => this.awaitingFocus.splice(0).forEach((taken) => taken()),
      focusChanged: (hasFocus) => void (this.hasFocus = hasFocus),
      isAnswer: (digit) => {
        if (!this.digitsAnswer) this.deliver(digit);
        return this.digitsAnswer;
      },
    });
    effect(() => setContext("unloaded", !this.loaded.value));
    for (const method of transcriptMethods) {
      ctx.sidecar.on(method, (params) => {
        if (ctx.threads.isCurrent(params.threadId))
          this.post({ type: "event", event: { method, params } as TranscriptEvent });
      });
    }
    ctx.threads.onDidOpen((snapshot) => {
      const draft = ctx.drafts.text(snapshot.threadId);
      this.post({ type: "open", snapshot: ctx.unfinished.addTo(snapshot), draft });
    });
    ctx.drafts.onDidPutBack((returned) => this.post({ type: "putBack", ...returned }));
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    loadPage(view.webview, this.ctx.extension.extensionUri, "main");
    view.webview.onDidReceiveMessage((call: Call) => void this.answer(call));
    this.visible.value = view.visible;
    view.onDidChangeVisibility(() => (this.visible.value = view.visible));
    const stopDecorating = effect(() => {
      const waiting = this.ctx.approvals.open.value.length;
      view.badge = { value: waiting, tooltip: waiting > 0 ? `${count(waiting, "approval")} waiting` : "" };
      view.title = oneLine(this.ctx.threads.current.value?.title ?? "", 60) || "New thread";
    });
    view.onDidDispose(() => {
      stopDecorating();
      if (this.view !== view) return;
      this.mirror?.dispose();
      this.view = this.mirror = undefined;
      this.visible.value = this.loaded.value = this.hasFocus = false;
    });
  }

  async reveal(): Promise<void> {
    if (!this.hasKeys) await vscode.commands.executeCommand(`${viewId}.focus`);
    if (this.mirror) this.post({ type: "focus", target: "composer" });
    else this.focusOnLoad = true;
  }

  /** Only this lets digits answer a card, so that the "1" of a message never does. */
  async focusCard(): Promise<void> {
    if (this.ctx.approvals.open.peek().length === 0) throw new Error("No approval is waiting.");
    await this.focusComposer();
    this.digitsAnswer = true;
    this.post({ type: "focus", target: "approval" });
  }

  /** Gives the composer the keyboard by the quickest way, for a user who is about to type. */
  async focusComposer(): Promise<void> {
    let held = "";
    this.digitsAnswer = false;
    const moveFocus = async (): Promise<void> => {
      if (!this.loaded.peek()) held = await this.loadWhileTyping();
      else await (this.isShown ? this.takeFocus() : this.reveal());
    };
    await takeStrayKeys(moveFocus, (stray) => this.deliver(stray + held));
  }

  /** A page takes no keys while it loads, so an input box holds them. Resolves to its text. */
  private async loadWhileTyping(): Promise<string> {
    const box = Object.assign(vscode.window.createInputBox(), {
      placeholder: "Your message, while the panel opens",
      busy: true,
    });
    let stopWaiting: (() => void) | undefined;
    const isShown = new Promise<boolean>((resolve) => {
      box.onDidHide(() => resolve(false));
      stopWaiting = effect(() => {
        if (this.loaded.value) resolve(true);
      });
    });
    try {
      box.show();
      await vscode.commands.executeCommand(`${viewId}.focus`, { preserveFocus: true });
      if (await isShown) await this.takeFocus();
      return box.value;
    } finally {
      stopWaiting?.();
      box.dispose();
    }
  }

  /** Changes the thread. What is typed meanwhile goes into the new one's draft. */
  async leaveFor(change: () => Promise<void>): Promise<void> {
    this.post({ type: "leaving", leaving: true });
    const focused = this.focusComposer();
    // Stray keys must be in before the draft changes. But a page that loads waits for this change itself.
    const mayChange = this.loaded.peek() ? focused : Promise.resolve();
    try {
      await Promise.all([focused, this.ctx.switchThread(() => mayChange.then(change))]);
    } finally {
      this.post({ type: "leaving", leaving: false });
    }
  }

  async takeFocus(): Promise<void> {
    if (!this.isShown) return;
    this.post({ type: "takeFocus" });
    await new Promise<void>((taken) => {
      this.awaitingFocus.push(taken);
      setTimeout(taken, focusWaitMs);
    });
  }

  get hasKeys(): boolean {
    return this.isShown && this.hasFocus;
  }

  /** Takes a key from the review page, which has no use for text. Those that follow it at once stay in order. */
  async takeKey(key: string): Promise<void> {
    const isFirst = this.passedOn === "";
    this.passedOn += key;
    if (!isFirst) return;
    await this.focusComposer().finally(() => {
      this.deliver(this.passedOn);
      this.passedOn = "";
    });
  }

  insertTyped(text: string): void {
    if (text && this.visible.peek()) this.post({ type: "typed", text });
  }

  /** Adds keys to the composer, once there is one. */
  private deliver(keys: string): void {
    this.undelivered += keys;
    if (!this.undelivered || !this.loaded.peek()) return;
    this.post({ type: "typed", text: this.undelivered });
    this.undelivered = "";
  }

  private get isShown(): boolean {
    return this.visible.peek() && this.mirror !== undefined;
  }

  /** Gives a page that has just loaded all that it shows. */
  private async load(): Promise<void> {
    const { ctx } = this;
    const parts: { [K in keyof View]: () => View[K] } = {
      problem: () => ctx.problem.value,
      choices: () => ctx.choices.value,
      thread: () => ctx.threads.current.value,
      parent: () => ctx.threads.parent.value,
      needsModel: () => ctx.needsModel.value,
      environments: () => ctx.environments.value,
      approvals: () => ctx.approvals.open.value.map(withoutWholeFiles),
      notices: () => ctx.notices.shown.value,
      waiting: () =>
        ctx.outbox.sent.value.flatMap(({ threadId, itemId, steers, text, attachments }) =>
          steers && itemId && threadId === ctx.threads.shownId.value
            ? { itemId, text: text || attachments.map(inputLabel).join(", ") }
            : [],
        ),
      prompts: () => ctx.outbox.prompts.value,
      background: () => ctx.background.threads.value,
      undecided: () => ctx.reviews.undecidedFiles.value,
      latestReview: () => ctx.reviews.latest.value,
      attachments: () => ctx.drafts.attachments.value,
      selection: () => ctx.selection.current.value && inputLabel(ctx.selection.current.value),
    };
    this.mirror?.dispose();
    this.hasFocus = false;
    const stops: (() => void)[] = [];
    this.mirror = new vscode.Disposable(() => stops.forEach((stop) => stop()));
    for (const [key, read] of Object.entries(parts)) {
      stops.push(effect(() => this.post({ type: "view", view: { [key]: read() } })));
    }

    await ctx.switchThread(() => ctx.threads.restore()).finally(() => (this.loaded.value = true));
    this.deliver("");
    if (this.focusOnLoad) this.post({ type: "focus", target: "composer" });
    this.focusOnLoad = false;
  }

  private async answer({ id, action, args }: Call): Promise<void> {
    try {
      const result: unknown = await Reflect.apply(this.actions[action], undefined, args);
      this.post({ type: "reply", id, result });
    } catch (error) {
      if (!(error instanceof Unavailable) && !lookUps.has(action)) this.ctx.notices.tell("error", messageOf(error));
      this.post({ type: "reply", id, error: messageOf(error) });
    }
  }

  private post(message: ToPanel): void {
    if (!this.mirror || this.queue.push(message) > 1) return;
    setTimeout(() => {
      void this.view?.webview.postMessage(this.queue);
      this.queue = [];
    }, batchMs);
  }
}

/** The panel shows hunks; the diff editor gets the rest. */
function withoutWholeFiles(approval: agent.Approval): agent.Approval {
  return {
    ...approval,
    changes: (approval.changes ?? []).map(({ before: _before, after: _after, ...change }) => change),
  };
}
