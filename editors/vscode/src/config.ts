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

/** API keys, by the name of the variable that the sidecar reads each from. */
export class Keys {
  private static readonly secret = "keys.v1";

  constructor(private readonly secrets: vscode.SecretStorage) {}

  async all(): Promise<Record<string, string>> {
    return JSON.parse((await this.secrets.get(Keys.secret)) ?? "{}") as Record<string, string>;
  }

  async set(variable: string, key: string): Promise<void> {
    await this.secrets.store(Keys.secret, JSON.stringify({ ...(await this.all()), [variable]: key }));
  }

  async clear(): Promise<void> {
    await this.secrets.delete(Keys.secret);
  }
}
