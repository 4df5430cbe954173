// Pickers for a thread's mode, output schema, folders, permissions and environments.

import { effect } from "@preact/signals-core";
import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { iconOf, pathOf, statusIcons } from "../labels";
import type * as agent from "../protocol/generated";
import { messageOf } from "../text";
import { button, pick, row, separator, type Option } from "./pick";
import { present } from "./present";

function folderOf({ cwd, belowHome, mirror }: agent.Selection): string {
  const folder = !cwd && belowHome ? `~/${belowHome}` : pathOf(cwd ?? "");
  return mirror ? `${folder} (mirror)` : folder;
}

function options(
  settings: agent.Settings,
  key: "mode" | "sandboxMode" | "approvalPolicy",
  choices: agent.Choice[],
): Option<agent.Update>[] {
  return choices.map(({ value, label, description }) => ({
    label: `$(${iconOf(value)}) ${label}`,
    description,
    value: { [key]: value },
    current: settings[key] === value,
  }));
}

export async function pickMode(ctx: Ctx, name?: string): Promise<void> {
  const { settings } = await ctx.thread();
  const { modes } = ctx.choices.peek();
  if (name) {
    const named = modes.find(({ label }) => label.toLowerCase() === name.toLowerCase());
    return ctx.update({ mode: (named?.value ?? name) as agent.Mode });
  }
  const picked = await pick("Mode", options(settings, "mode", modes));
  if (picked) await ctx.update(picked.value);
}

/** Asks for the JSON Schema that the thread's answers must fit. */
export async function pickSchema(ctx: Ctx): Promise<void> {
  const { outputSchema } = (await ctx.thread()).settings;
  const files = await vscode.workspace.findFiles("**/*.json", "**/node_modules/**", 5000);
  const picked = await pick<vscode.Uri | null>("Output schema", [
    { label: "No schema", description: "The agent answers in its own words", value: null, current: !outputSchema },
    ...files.map((file) => ({ label: `$(json) ${row(vscode.workspace.asRelativePath(file))}`, value: file })),
  ]);
  if (picked) await ctx.update({ outputSchema: picked.value && (await readJson(picked.value)) });
}

async function readJson(file: vscode.Uri): Promise<unknown> {
  try {
    return JSON.parse((await vscode.workspace.openTextDocument(file)).getText());
  } catch (error) {
    throw new Error(`${file.fsPath} is not a readable JSON file: ${messageOf(error)}`, { cause: error });
  }
}

/** Asks for a further folder that the thread may change. */
export async function addFolder(ctx: Ctx): Promise<void> {
  const { extraRoots = [] } = (await ctx.thread()).settings;
  const folders = await vscode.window.showOpenDialog({
    title: "Add Folder to Thread",
    canSelectFiles: false,
    canSelectFolders: true,
  });
  const added = folders?.map((folder) => ({ environmentId: "local", uri: vscode.Uri.file(folder.path).toString() }));
  if (added) await ctx.update({ extraRoots: [...extraRoots, ...added] });
}

export async function pickPermissions(ctx: Ctx): Promise<void> {
  const { settings } = await ctx.thread();
  const { sandboxModes, approvalPolicies } = ctx.choices.peek();
  const network = (enabled: boolean, label: string, description: string): Option<agent.Update> => ({
    label,
    description,
    value: { network: { ...settings.network, enabled } },
    current: settings.network.enabled === enabled,
  });
  const picked = await pick<agent.Update>("Permissions", [
    separator("Sandbox"),
    ...options(settings, "sandboxMode", sandboxModes),
    separator("Approvals"),
    ...options(settings, "approvalPolicy", approvalPolicies),
    separator("Network"),
    network(false, "$(debug-disconnect) Restricted network", "Sandboxed commands reach allowed hosts only"),
    network(true, "$(globe) Open network", "Sandboxed commands reach any host"),
  ]);
  if (picked) await ctx.update(picked.value);
}

interface EnvironmentItem extends vscode.QuickPickItem {
  id: string;
}

/** Asks which machines the thread works on. Their status stays live while it is open. */
export async function pickEnvironments(ctx: Ctx): Promise<void> {
  const selections = (await ctx.thread()).settings.environments;
  const selectionOf = (id: string): agent.Selection =>
    selections.find(({ environmentId }) => environmentId === id) ?? { environmentId: id };
  const before = selections.map(({ environmentId }) => environmentId);

  const picker = vscode.window.createQuickPick<EnvironmentItem>();
  picker.title = "Environments";
  picker.placeholder = "The machines that this thread works on. The primary is used unless another is named.";
  picker.canSelectMany = true;
  const ticked = (): string[] => picker.selectedItems.map(({ id }) => id);

  const stopUpdating = effect(() => {
    const chosen = picker.items.length > 0 ? ticked() : before;
    picker.items = ctx.environments.value.map(({ id, status, error }) => ({
      id,
      label: `$(${statusIcons[status]}) ${row(id)}`,
      description: [status, id === before[0] && "primary", row(folderOf(selectionOf(id)))].filter(Boolean).join(" · "),
      detail: row(error ?? ""),
      buttons: id === before[0] ? [] : [button("star-empty", "Make primary")],
    }));
    picker.selectedItems = picker.items.filter(({ id }) => chosen.includes(id));
  });
  const ids = await present<string[]>(picker, (answer) => {
    const inOrder = (): string[] => [...before.filter((id) => ticked().includes(id)), ...ticked()];
    picker.onDidAccept(() => answer(inOrder()));
    picker.onDidTriggerItemButton(({ item }) => answer([item.id, ...inOrder()]));
  }).finally(stopUpdating);
  if (ids) await ctx.update({ environments: [...new Set(ids)].map(selectionOf) });
}
