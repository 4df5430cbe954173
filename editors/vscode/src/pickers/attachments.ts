// The attach button.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { locate } from "../documents";
import { openFiles } from "../editorView";
import type * as agent from "../protocol/generated";
import { pick, row, separator, type Option } from "./pick";

export function fileInput(uri: vscode.Uri): agent.Input {
  const file = locate(uri);
  if (!file) throw new Error("Only a saved file can be added to a message.");
  return { type: "file", ...file };
}

/** Resolves to whether a dialog has taken the focus from the composer. */
export async function pickAttachment(ctx: Ctx): Promise<boolean> {
  await ctx.thread();
  const option = (uri: vscode.Uri): Option<vscode.Uri> => ({
    label: `$(file) ${row(uri.path.split("/").at(-1) ?? "")}`,
    description: row(vscode.workspace.asRelativePath(uri)),
    value: uri,
  });
  const open = openFiles().filter(locate);
  const options = Promise.resolve(vscode.workspace.findFiles("**", "**/{node_modules,.git}/**", 5000)).then(
    (files): Option<vscode.Uri | "file" | "folder">[] => [
      separator("Open"),
      ...open.map(option),
      separator(""),
      { label: "$(file-media) Another file or an image…", value: "file" },
      { label: "$(folder) A folder…", value: "folder" },
      separator("Workspace"),
      ...files.filter((file) => !open.some(({ path }) => path === file.path)).map(option),
    ],
  );
  const picked = (await pick("Attach", options))?.value;
  if (typeof picked !== "string") {
    if (picked) ctx.drafts.attach(fileInput(picked));
    return false;
  }
  const [canSelectFiles, canSelectFolders] = [picked === "file", picked === "folder"];
  const chosen = await vscode.window.showOpenDialog({
    title: "Attach",
    canSelectMany: true,
    canSelectFiles,
    canSelectFolders,
  });
  ctx.drafts.attach(...(chosen ?? []).map(({ path }) => fileInput(vscode.Uri.file(path))));
  return true;
}
