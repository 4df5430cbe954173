// The extension's settings. A workspace can set none of them.

import * as vscode from "vscode";

export const section = "agentSidecar";

/** A change to this setting restarts the sidecar. */
export const pathSetting = `${section}.path`;

export const stayBehindSetting = `${section}.stayBehind`;

export const toolsSetting = `${section}.tools`;

interface CommandTool {
  description: string;
  command: string;
  inputSchema?: object;
  readOnly?: boolean;
}

export function commandTools(): Map<string, CommandTool> {
  const tools = vscode.workspace.getConfiguration(section).get<Record<string, CommandTool>>("tools", {});
  return new Map(Object.entries(tools));
}

export function staysBehind(): boolean {
  return vscode.workspace.getConfiguration(section).get<boolean>("stayBehind", true);
}

export function binaryPath(): string {
  return vscode.workspace.getConfiguration(section).get<string>("path", "").trim();
}
