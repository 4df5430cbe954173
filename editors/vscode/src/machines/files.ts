// Other machines' files, to read, edit and save. A save never overwrites a change that its buffer has not got.

import { isUtf8 } from "node:buffer";
import { diffLines } from "diff";
import * as vscode from "vscode";
import { editForSidecar } from "../buffers";
import type { Ctx } from "../ctx";
import type * as agent from "../protocol/generated";
import { refusalOf } from "../sidecar";
import { looksSame, messageOf, withoutLinks } from "../text";
import { editableUri, machineFileOf, remoteScheme } from "./uris";

interface Version {
  version: string;
  data: Buffer;
}

/** How often a merge is tried while the user's keystrokes overtake it. */
const attempts = 5;
/** A text that takes longer to compare is replaced whole. */
const compareMs = 1000;

export class RemoteFiles implements vscode.FileSystemProvider, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changed.event;
  /** What VS Code last read, which it throws away if the user has typed meanwhile. */
  private readonly read = new Map<string, Version>();
  /** What each buffer's text builds on. */
  private readonly bases = new Map<string, Version>();
  private merging: Promise<unknown> = Promise.resolve();
  private readonly listeners = vscode.Disposable.from(
    vscode.workspace.registerFileSystemProvider(remoteScheme, this, { isCaseSensitive: true }),
    vscode.workspace.onDidOpenTextDocument((document) => this.adoptRead(document, true)),
    vscode.workspace.onDidChangeTextDocument(({ document }) => this.adoptRead(document, false)),
    vscode.workspace.onDidCloseTextDocument(({ uri }) =>
      [this.read, this.bases].forEach((known) => known.delete(uri.toString())),
    ),
    vscode.workspace.onWillSaveTextDocument((event) => {
      if (event.document.uri.scheme === remoteScheme) event.waitUntil(this.catchUp(event.document));
    }),
  );

  constructor(private readonly ctx: Ctx) {
    ctx.sidecar.on("agent/files/changed", ({ environmentId, uris }) => {
      if (environmentId !== "local") this.follow(uris.map((uri) => editableUri({ environmentId, uri })));
    });
    // A command may also change files that no checkpoint covers.
    ctx.sidecar.on("agent/item/completed", ({ item }) => {
      const open = vscode.workspace.textDocuments.map(({ uri }) => uri).filter(({ scheme }) => scheme === remoteScheme);
      if (item.type === "command")
        this.follow(open.filter((uri) => machineFileOf(uri)?.environmentId === item.environmentId));
    });
  }

  dispose(): void {
    this.listeners.dispose();
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  /** An ever newer time has VS Code read the file again, and a size of 0 leaves conflicts to `writeFile`. */
  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const { kind } = machineFileOf(uri)
      ? await this.ctx.sidecar.request("agent/file/stat", await this.params(uri))
      : { kind: "directory" };
    if (kind === "missing") throw vscode.FileSystemError.FileNotFound(uri);
    return { type: typeOf(kind), ctime: 0, mtime: Date.now(), size: 0 };
  }

  async readDirectory(uri: vscode.Uri): Promise<[string, vscode.FileType][]> {
    if (!machineFileOf(uri)) return [];
    const { entries } = await this.ctx.sidecar.request("agent/file/list", await this.params(uri));
    return entries.map(({ name, kind }) => [name, typeOf(kind)]);
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const loaded = await this.load(uri);
    if (!loaded) throw vscode.FileSystemError.FileNotFound(uri);
    this.read.set(uri.toString(), loaded);
    return loaded.data;
  }

  async writeFile(uri: vscode.Uri, content: Uint8Array): Promise<void> {
    const [key, data, file] = [uri.toString(), Buffer.from(content), await this.params(uri)];
    const write = async (version = ""): Promise<void> => {
      const written = await this.ctx.sidecar.request("agent/file/write", {
        ...file,
        data: data.toString("base64"),
        version,
      });
      this.read.delete(key);
      this.bases.set(key, { version: written.version ?? "", data });
    };
    try {
      await write((this.bases.get(key) ?? this.read.get(key))?.version);
    } catch (error) {
      if (refusalOf(error)?.kind !== "conflict") throw error;
      const [base, now] = [this.bases.get(key), await this.load(uri)];
      if (now && base && canMerge(base, now))
        throw new Error(`${messageOf(error)}. Save again to merge the two.`, { cause: error });
      if (now && !(await confirmOverwrite(uri))) throw error;
      await write(now?.version);
    }
  }

  createDirectory(): void {
    // A write makes the folders that it needs.
  }

  delete(): never {
    throw vscode.FileSystemError.NoPermissions("Delete a file on another machine with a command.");
  }

  rename(): never {
    throw vscode.FileSystemError.NoPermissions("Rename a file on another machine with a command.");
  }

  private async params(uri: vscode.Uri): Promise<agent.FileReadParams> {
    const file = machineFileOf(uri);
    if (!file) throw vscode.FileSystemError.FileNotFound(uri);
    return { ...(await this.ctx.threadParams()), environmentId: file.environmentId, path: file.uri };
  }

  private async load(uri: vscode.Uri): Promise<Version | undefined> {
    const { kind, version = "", data } = await this.ctx.sidecar.request("agent/file/load", await this.params(uri));
    return kind === "file" ? { version, data: Buffer.from(data, "base64") } : undefined;
  }

  private adoptRead(document: vscode.TextDocument, opened: boolean): void {
    const key = document.uri.toString();
    const read = this.read.get(key);
    if (!read || !(opened || shows(document, read.data))) return;
    this.bases.set(key, read);
    this.read.delete(key);
  }

  /** VS Code reloads the clean buffers among them. */
  private follow(uris: vscode.Uri[]): void {
    this.changed.fire(uris.map((uri) => ({ type: vscode.FileChangeType.Changed, uri })));
    const keys = uris.map(String);
    for (const document of vscode.workspace.textDocuments) {
      if (document.isDirty && keys.includes(document.uri.toString())) void this.catchUp(document);
    }
  }

  /** If this fails, the save that follows is refused and says why. */
  private catchUp(document: vscode.TextDocument): Promise<unknown> {
    return (this.merging = this.merging.then(() => this.merge(document)).catch(() => undefined));
  }

  /** Brings into a buffer what its file has gained since the buffer's base. */
  private async merge(document: vscode.TextDocument): Promise<void> {
    const key = document.uri.toString();
    const [base, now] = [this.bases.get(key), await this.load(document.uri)];
    if (!base || !now || base !== this.bases.get(key) || now.version === base.version) return;
    if (!canMerge(base, now)) return;
    for (let attempt = 0; attempt < attempts; attempt++) {
      const [version, unsaved] = [document.version, document.getText()];
      const texts = { base: textIn(document, base.data), unsaved, onDisk: textIn(document, now.data) };
      const { text, clean } = await this.ctx.sidecar.request("agent/text/merge", texts);
      if (document.version !== version || !(await replaceText(document, text))) continue;
      this.bases.set(key, now);
      const both = `${document.uri.path.slice(1)} was changed where you are editing it. The editor has both versions, between <<<<<<< and >>>>>>>.`;
      if (!clean) this.ctx.notices.tell("warning", both);
      return;
    }
  }
}

function canMerge(...versions: Version[]): boolean {
  return versions.every(({ data }) => isUtf8(data) && !data.includes(0));
}

/** For a file that is not UTF-8, or whose unsaved text has outlasted a reload and so has no known base. */
async function confirmOverwrite({ path }: vscode.Uri): Promise<boolean> {
  const question = withoutLinks(`Overwrite ${path.slice(1)}?`);
  const detail = "It may have changed since your text was read from it, and the two cannot be merged.";
  return Boolean(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Overwrite"));
}

function typeOf(kind: string): vscode.FileType {
  return kind === "directory" ? vscode.FileType.Directory : vscode.FileType.File;
}

/** Returns UTF-8 as a document would hold it. */
function textIn({ eol }: vscode.TextDocument, data: Buffer): string {
  return new TextDecoder().decode(data).replace(/\r?\n/g, eol === vscode.EndOfLine.CRLF ? "\r\n" : "\n");
}

function shows(document: vscode.TextDocument, data: Buffer): boolean {
  return isUtf8(data) ? textIn(document, data) === document.getText() : looksSame(data.toString(), document.getText());
}

/** Edits only the lines that differ, so that the cursor stays. VS Code refuses an edit that a keystroke has overtaken. */
async function replaceText(document: vscode.TextDocument, text: string): Promise<boolean> {
  if (text === document.getText()) return true;
  const edit = new vscode.WorkspaceEdit();
  const rewritten = [
    { value: document.getText(), added: false, removed: true },
    { value: text, added: true, removed: false },
  ];
  let offset = 0;
  for (const { value, added, removed } of diffLines(document.getText(), text, { timeout: compareMs }) ?? rewritten) {
    const start = document.positionAt(offset);
    if (added) edit.insert(document.uri, start, value);
    else offset += value.length;
    if (removed) edit.delete(document.uri, new vscode.Range(start, document.positionAt(offset)));
  }
  return editForSidecar(() => vscode.workspace.applyEdit(edit));
}
