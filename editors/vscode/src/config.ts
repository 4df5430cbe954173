// The extension's settings and secrets. A workspace can set none of them.

import * as vscode from "vscode";

export const section = "agentSidecar";

/** A change to this setting restarts the sidecar. */
export const pathSetting = `${section}.path`;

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

export function binaryPath(): string {
  return vscode.workspace.getConfiguration(section).get<string>("path", "").trim();
}

/** The API keys that earlier releases stored, by the variable that the sidecar reads each from. It stores new ones itself. */
export class Keys {
  private static readonly secret = "keys.v1";

  constructor(private readonly secrets: vscode.SecretStorage) {}

  async all(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(Keys.secret)) ?? "{}") as Record<string, string>;
  }

  /** Resolves to whether there was such a key. */
  async remove(variable: string): Promise<boolean> {
    const { [variable]: removed, ...rest } = await this.all();
    if (removed) await this.secrets.store(Keys.secret, JSON.stringify(rest));
    return removed !== undefined;
  }

  async clear(): Promise<void> {
    await this.secrets.delete(Keys.secret);
  }
}
