// The problems that other extensions report, for the model.

import { readFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import { pathOf } from "./labels";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import { looksSame } from "./text";

const severities = ["error", "warning", "info", "hint"] as const;

export function diagnosticsOf(
  file: vscode.Uri,
  diagnostics = vscode.languages.getDiagnostics(file),
): agent.Diagnostic[] {
  return diagnostics.map(({ range, severity, message, source }) => ({
    uri: file.toString(),
    line: range.start.line + 1,
    severity: severities[severity],
    message,
    ...(source && { source }),
  }));
}

/** How many tabs are opened for one turn. */
const mostTabs = 20;
/** The wait for a new file's first report, once its language's server is known to be up. */
const firstReportMs = 1500;
/** A server may report syntax first and meaning a moment later. */
const quietMs = 150;

/**
 * Answers the sidecar's questions. Language servers report only on files that have
 * a tab, so a file that the agent edits gets one in the background until the turn ends.
 */
export class Diagnostics implements vscode.Disposable {
  private readonly openedTabs = new Set<string>();
  private readonly startedLanguages = new Set<string>();
  /** The files whose text has changed, or that were opened, since their last report, and how long one may take. */
  private readonly awaited = new Map<string, number>();
  private lastReport = 0;
  private readonly listeners = vscode.Disposable.from(
    vscode.languages.onDidChangeDiagnostics(({ uris }) => {
      for (const uri of uris) if (this.awaited.delete(uri.toString())) this.lastReport = Date.now();
    }),
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      const key = document.uri.toString();
      if (contentChanges.length > 0 && !this.awaited.has(key)) this.awaited.set(key, 0);
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.awaited.delete(uri.toString())),
  );

  constructor(sidecar: Sidecar) {
    sidecar.handle("agent/diagnostics/read", (params) => this.read(params));
    sidecar.on("agent/item/completed", ({ item: { type, status, changes = [] } }) => {
      if (type !== "fileChange" || status !== "completed") return;
      for (const { environmentId, kind, uri } of changes) {
        if (environmentId === "local" && kind === "add") void this.watch(vscode.Uri.file(pathOf(uri)));
      }
    });
    sidecar.on("agent/turn/completed", () => void this.closeTabs());
  }

  dispose(): void {
    this.listeners.dispose();
  }

  private async read({ uris, waitMs, openMs }: agent.DiagnosticsParams): Promise<agent.Diagnostics> {
    const files = uris.map((uri) => vscode.Uri.file(pathOf(uri)));
    const deadline = Date.now() + waitMs + openMs;
    await Promise.all(
      files.map(async (file) => {
        const document = await this.watch(file);
        if (!document) return;
        const key = file.toString();
        if (waitMs > 0) await reloaded(document, deadline);
        const patience = Math.min(deadline, Date.now() + waitMs + (this.awaited.get(key) ?? 0));
        await until(() => !this.awaited.has(key) && Date.now() - this.lastReport > quietMs, patience);
        this.awaited.delete(key); // a file without problems may get no report at all
        this.startedLanguages.add(document.languageId);
      }),
    );
    return { diagnostics: files.flatMap((file) => diagnosticsOf(file)) };
  }

  /** Returns a file's document, with a tab, unless it is gone or no extension would look at it. */
  private async watch(file: vscode.Uri): Promise<vscode.TextDocument | undefined> {
    const document = await Promise.resolve(vscode.workspace.openTextDocument(file)).catch(() => undefined);
    if (!document || !isServed(document.languageId)) return undefined;
    const key = file.toString();
    if (tabsOf(key).length === 0 && !this.openedTabs.has(key) && this.openedTabs.size < mostTabs) {
      this.openedTabs.add(key);
      this.awaited.set(key, this.startedLanguages.has(document.languageId) ? firstReportMs : Infinity);
      await vscode.commands.executeCommand("vscode.open", file, {
        background: true,
        preview: false,
        preserveFocus: true,
      });
    }
    return document;
  }

  private async closeTabs(): Promise<void> {
    const untouched = [...this.openedTabs].flatMap(tabsOf).filter(({ isActive, isDirty }) => !isActive && !isDirty);
    this.openedTabs.clear();
    if (untouched.length > 0) await vscode.window.tabGroups.close(untouched, true);
  }
}

function tabsOf(uri: string): vscode.Tab[] {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  return tabs.filter(({ input }) => input instanceof vscode.TabInputText && input.uri.toString() === uri);
}

interface Manifest {
  main?: string;
  activationEvents?: string[];
  contributes?: { languages?: { id: string }[] };
}

/** Whether an extension with code of its own takes an interest in a language. */
function isServed(language: string): boolean {
  if (["plaintext", "markdown"].includes(language)) return false; // prose is not worth a wait
  return vscode.extensions.all.some(({ packageJSON }) => {
    const { main, activationEvents = [], contributes } = packageJSON as Manifest;
    const defines = contributes?.languages?.some(({ id }) => id === language);
    return main && (activationEvents.includes(`onLanguage:${language}`) || defines);
  });
}

/** VS Code hears of a change on disk some time after it. */
async function reloaded(document: vscode.TextDocument, deadline: number): Promise<void> {
  const onDisk = await readFile(document.uri.fsPath, "utf8").catch(() => document.getText());
  await until(() => document.isDirty || looksSame(document.getText(), onDisk), deadline);
}

async function until(holds: () => boolean, deadline: number): Promise<void> {
  while (!holds() && Date.now() < deadline) await setTimeout(25);
}
