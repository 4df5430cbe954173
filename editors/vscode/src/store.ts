// Small named texts that outlast the window. They are files, written at once,
// because VS Code saves a Memento only now and then and a reload can lose it.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as vscode from "vscode";

export class Store {
  /** Stands for this window's workspace in a name. */
  readonly workspace = createHash("sha256")
    .update(vscode.workspace.workspaceFolders?.[0]?.uri.toString() ?? "")
    .digest("hex");
  private readonly folder: string;

  constructor(extension: vscode.ExtensionContext) {
    this.folder = join(extension.globalStorageUri.fsPath, "v1");
  }

  read(name: string): string {
    const file = this.file(name);
    return existsSync(file) ? readFileSync(file, "utf8") : "";
  }

  /** An empty text leaves no file. */
  write(name: string, text: string): void {
    const file = this.file(name);
    if (!text) return rmSync(file, { force: true });
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.new`, text);
    renameSync(`${file}.new`, file);
  }

  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- only writeJson writes these
  readJson<T>(name: string): T | undefined {
    const text = this.read(name);
    return text ? (JSON.parse(text) as T) : undefined;
  }

  writeJson(name: string, value: object | undefined): void {
    this.write(name, value ? JSON.stringify(value) : "");
  }

  private file(name: string): string {
    return join(this.folder, encodeURIComponent(name));
  }
}
