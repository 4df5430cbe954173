// The URIs under which VS Code edits the files of any machine.

import * as vscode from "vscode";
import { pathOf } from "../labels";
import type { MachineFile } from "../panel/messages";

export const remoteScheme = "agent-machine";

/** The machine is the first folder of the path, where breadcrumbs show it and its case is kept. */
export function editableUri({ environmentId, uri }: MachineFile): vscode.Uri {
  if (environmentId === "local") return vscode.Uri.file(pathOf(uri));
  return vscode.Uri.from({ scheme: remoteScheme, path: `/${environmentId}${pathOf(uri)}` });
}

export function machineFileOf(uri: vscode.Uri): MachineFile | undefined {
  if (uri.scheme === "file") return { environmentId: "local", uri: uri.toString() };
  const [, environmentId, ...path] = uri.path.split("/");
  if (uri.scheme !== remoteScheme || !environmentId) return undefined;
  return { environmentId, uri: vscode.Uri.file(`/${path.join("/")}`).toString() };
}

/** The sidecar sees only this machine's unsaved text. */
export function isUnsavedElsewhere({ uri, isDirty }: vscode.TextDocument): boolean {
  return uri.scheme === remoteScheme && isDirty;
}
