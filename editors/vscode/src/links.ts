// Opens a file that an answer names, perhaps by no more than the end of its path.

import * as vscode from "vscode";
import type { Ctx } from "./ctx";
import { editableUri } from "./machines/uris";
import { whileBusy } from "./notices";
import type { FileTarget } from "./panel/messages";
import { pick, row } from "./pickers/pick";

export async function openFile(ctx: Ctx, { line, ...target }: FileTarget): Promise<void> {
  const located = ctx.sidecar.request("agent/file/locate", { ...(await ctx.threadParams()), ...target });
  const { files } = await whileBusy("Looking for the file", located);
  const options = files.map((file) => ({ label: `$(file) ${row(file.mention)}`, value: file }));
  const file = files.length === 1 ? files[0] : (await pick("Which file?", options, { step: true }))?.value;
  if (!file) return;
  const place: vscode.TextDocumentShowOptions = line ? { selection: new vscode.Range(line - 1, 0, line - 1, 0) } : {};
  await vscode.commands.executeCommand("vscode.open", editableUri(file), place);
}
