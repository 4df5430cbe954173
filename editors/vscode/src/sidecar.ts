// The sidecar's process and the typed connection to it. Listeners outlast a restart.

import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { correctState, editForSidecar, editsClosedDocument, reportState, watchStates } from "./buffers";
import { section, staysBehind } from "./config";
import * as agent from "./protocol/generated";

type Method = keyof agent.Requests;
export type Params<M extends Method> = agent.Requests[M]["params"];
export type Result<M extends Method> = agent.Requests[M]["result"];

export interface Launch {
  binary: string;
  folder: vscode.WorkspaceFolder;
}

/** Returns the sidecar's reason for refusing a request, if that is what the error is. */
export function refusalOf(error: unknown): agent.Refusal | undefined {
  return error instanceof lsp.ResponseError ? (error.data as agent.Refusal | undefined) : undefined;
}

/** A client that leaves it to the panel to report failures. */
class QuietClient extends lsp.LanguageClient {
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

interface Running {
  client: lsp.LanguageClient;
  child: ChildProcessWithoutNullStreams;
  ended: Promise<string>;
}

export class Sidecar {
  private running: Running | undefined;
  private readonly events = new EventEmitter().setMaxListeners(0);
  private readonly handlers = new Map<string, (params: never) => unknown>();
  private readonly stopped = new vscode.EventEmitter<{ crash?: string }>();

  /** Fires once the connection is gone, with the reason unless that was asked for. */
  readonly onDidStop = this.stopped.event;

  constructor(private readonly log: vscode.LogOutputChannel) {}

  get isRunning(): boolean {
    return this.running !== undefined;
  }

  get extension(): agent.ServerExtension | undefined {
    return this.running?.client.initializeResult?.capabilities.experimental as agent.ServerExtension | undefined;
  }

  /** Listens to a notification. Like `handle`, it must come before `start`. */
  on<M extends keyof agent.Notifications>(method: M, listener: (params: agent.Notifications[M]) => void): void {
    this.events.on(method, listener);
  }

  handle<M extends Method>(method: M, handler: (params: Params<M>) => Promise<Result<M>>): void {
    this.handlers.set(method, handler);
  }

  async request<M extends Method>(method: M, params: Params<M>, token?: vscode.CancellationToken): Promise<Result<M>> {
    if (!this.running) throw new Error("The sidecar is not running.");
    const { client } = this.running;
    return token ? client.sendRequest(method, params, token) : client.sendRequest(method, params);
  }

  async start({ binary, folder }: Launch): Promise<void> {
    this.log.info(`Starting ${binary} in ${folder.uri.fsPath}`);
    const child = spawn(binary, ["serve", "--stdio"], {
      cwd: folder.uri.fsPath,
      detached: staysBehind(), // out of reach of a signal for the window's process group
    });
    await once(child, "spawn");
    const running = { child, ended: this.watch(child), client: this.connect(child, folder) };
    try {
      await Promise.race([running.client.start(), running.ended.then((reason) => Promise.reject(new Error(reason)))]);
    } catch {
      child.kill();
      throw new Error(`${binary} did not answer as a sidecar.\n${await running.ended}`);
    }

    this.running = running;
    void running.ended.then((crash) => {
      if (this.running !== running) return;
      this.running = undefined;
      this.stopped.fire({ crash });
    });
    const version = this.extension?.agentProtocol;
    if (version !== agent.protocolVersion) {
      await this.stop();
      throw new Error(
        `${binary} speaks protocol ${version ?? "none"}, and this extension ${agent.protocolVersion}. Update the older one.`,
      );
    }
    if (!this.extension?.choices) {
      await this.stop();
      throw new Error(`${binary} is older than this extension. Update it.`);
    }
  }

  /** Returns once the process has exited, and so let go of its threads. */
  async stop(): Promise<void> {
    const running = this.running;
    if (!running) return;
    const answered = await this.leave();
    running.child.kill(answered ? "SIGTERM" : "SIGKILL"); // it may have stayed behind
    await running.ended;
  }

  /** Hangs up, and resolves to whether the sidecar answered. It ends by itself, unless it stays behind for its work. */
  async leave(): Promise<boolean> {
    const running = this.running;
    if (!running) return true;
    this.running = undefined;
    this.stopped.fire({});
    return running.client.stop(10_000).then(
      () => true,
      () => false,
    );
  }

  private connect(child: ChildProcessWithoutNullStreams, folder: vscode.WorkspaceFolder): lsp.LanguageClient {
    const streams = (): Promise<lsp.StreamInfo> => Promise.resolve({ reader: child.stdout, writer: child.stdin });
    const client: lsp.LanguageClient = new QuietClient(section, "Agent Sidecar", streams, {
      documentSelector: [{ scheme: "file" }],
      workspaceFolder: folder,
      initializationOptions: {
        diagnostics: true,
        questions: true,
        share: true,
        stayBehind: staysBehind(),
      } satisfies agent.ClientOptions,
      outputChannel: this.log,
      middleware: {
        didOpen: (document, next) => next(document).then(() => reportState(client, document)),
        didChange: (event, next) => next(event).then(() => correctState(client, event.document)),
        workspace: {
          handleApplyEdit: (params, next) =>
            editsClosedDocument(params)
              ? { applied: false, failureReason: "the document was closed" }
              : editForSidecar(() => next(params, new lsp.CancellationTokenSource().token)),
        },
      },
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: lsp.ErrorAction.Continue }),
        closed: () => ({ action: lsp.CloseAction.DoNotRestart }),
      },
    });
    for (const method of this.events.eventNames()) {
      client.onNotification(String(method), (params: unknown) => void this.events.emit(method, params));
    }
    for (const [method, handler] of this.handlers) {
      client.onRequest(method, (params: unknown) => handler(params as never));
    }
    const watcher = watchStates(client);
    child.on("close", () => void watcher.dispose());
    return client;
  }

  /** Logs what the process says on stderr, and resolves to how it ended. */
  private watch(child: ChildProcessWithoutNullStreams): Promise<string> {
    // What follows the last log record is its dying words, and a panic names its cause first.
    let lastWords: string[] = [];
    createInterface(child.stderr).on("line", (line) => {
      const [, level, record] = /^time=\S+ level=(DEBUG|INFO|WARN|ERROR) (.*)/.exec(line) ?? [];
      this.log[(level ?? "ERROR").toLowerCase() as "debug" | "info" | "warn" | "error"](record ?? line);
      if (record) lastWords = [];
      else if (lastWords.length < 12) lastWords.push(line);
    });
    return new Promise((resolve) => {
      child.on("close", (code, signal) => {
        const end = signal ? `It was ended by ${signal}.` : `It exited with code ${String(code)}.`;
        this.log.info(`The sidecar stopped. ${end}`);
        resolve([end, ...lastWords].join("\n"));
      });
    });
  }
}
