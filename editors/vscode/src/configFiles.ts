// Opens the sidecar's own configuration.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as vscode from "vscode";
import type { Ctx } from "./ctx";
import { pathOf } from "./labels";
import { pick } from "./pickers/pick";

const files = {
  "config.toml": {
    description: "models, permissions, MCP servers",
    example: `# model = "some-model"
# model_provider = "mine"
#
# [model_providers.mine]
# name = "Mine"
# base_url = "http://127.0.0.1:8080/v1"
# wire_api = "chat"       # or "responses", "anthropic"
# env_key = "MY_API_KEY"  # if it needs a key
`,
  },
  "environments.toml": {
    description: "other machines",
    example: `default = "local"

# [[environments]]
# id = "devbox"
# ssh = "devbox"
# workdir = "/srv/app"
`,
  },
  "projects.toml": {
    description: "each project's machines",
    example: `# [[projects]]
# path = "~/src/app"
# environments = [{ id = "local" }, { id = "devbox", workdir = "~/build/app", mirror = true }]
`,
  },
};

type Name = keyof typeof files;

function configFile(ctx: Ctx, name: Name): string | undefined {
  const folder = ctx.sidecar.extension?.configDir;
  return folder && join(pathOf(folder), name);
}

export async function openConfig(ctx: Ctx, given?: Name): Promise<void> {
  await ctx.started();
  const options = Object.entries(files).map(([name, { description }]) => ({
    label: name,
    description,
    value: name as Name,
  }));
  const name = given ?? (await pick("Edit configuration", options))?.value;
  if (!name) return;
  const file = configFile(ctx, name);
  if (!file) throw new Error("Only a running sidecar can say where its configuration is.");
  await mkdir(join(file, ".."), { recursive: true, mode: 0o700 });
  await writeFile(file, files[name].example, { flag: "wx", mode: 0o600 }).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  });
  await vscode.window.showTextDocument(vscode.Uri.file(file));
}

export function isConfigFile(ctx: Ctx, { fsPath }: vscode.Uri): boolean {
  return Object.keys(files).some((name) => configFile(ctx, name as Name) === fsPath);
}
