// The extension's settings and secrets. A workspace can set none of them.

import * as vscode from "vscode";
import type * as agent from "./protocol/generated";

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

function setting(name: string): string {
  return vscode.workspace.getConfiguration(section).get<string>(name, "").trim();
}

export function binaryPath(): string {
  return setting("path");
}

/** The settings of a new thread, where they are not those of config.toml. */
export function threadDefaults(): agent.Update {
  const [provider, model] = [setting("provider"), setting("model")];
  return { ...(provider && { provider }), ...(model && { model }) };
}

export async function rememberModel(provider: string, model: string): Promise<void> {
  const settings = vscode.workspace.getConfiguration(section);
  await settings.update("provider", provider, vscode.ConfigurationTarget.Global);
  await settings.update("model", model, vscode.ConfigurationTarget.Global);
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
