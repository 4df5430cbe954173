// Choosing a model, and the way from a fresh install to one that works.

import * as vscode from "vscode";
import { rememberModel } from "../config";
import { openConfig } from "../configFiles";
import type { Ctx } from "../ctx";
import { count } from "../labels";
import type * as agent from "../protocol/generated";
import { withoutLinks } from "../text";
import { pick, row, separator, type Option } from "./pick";

async function listProviders(ctx: Ctx): Promise<agent.Provider[]> {
  await ctx.thread();
  return (await ctx.sidecar.request("agent/model/list", {})).providers;
}

/** A model that has no name yet is to be asked for. */
interface ModelChoice {
  provider: string;
  model?: string;
}

function modelOptions(provider: agent.Provider, settings: agent.Settings): Option<ModelChoice>[] {
  return [
    separator(row(provider.name)),
    ...provider.models.map(({ name, contextWindow }) => ({
      label: row(name),
      description: `${Math.round(contextWindow / 1000)}k context`,
      value: { provider: provider.id, model: name },
      current: provider.id === settings.provider && name === settings.model,
    })),
    {
      label: "$(edit) Another model…",
      description: row(provider.error ?? provider.name),
      value: { provider: provider.id },
    },
  ];
}

async function useModel(ctx: Ctx, choice: ModelChoice): Promise<string | undefined> {
  const model = (
    choice.model ??
    (await vscode.window.showInputBox({ title: "Model", prompt: "The name that the provider knows it by" }))
  )?.trim();
  if (model) await ctx.update({ provider: choice.provider, model });
  return model;
}

export async function pickModel(ctx: Ctx): Promise<void> {
  const { settings } = await ctx.thread();
  const options = listProviders(ctx).then((providers): Option<ModelChoice | "setUp">[] => [
    ...providers
      .filter(({ id, error }) => !error || id === settings.provider)
      .flatMap((provider) => modelOptions(provider, settings)),
    separator(""),
    { label: "$(key) Set up a provider…", value: "setUp" },
  ]);
  const picked = await pick("Model", options);
  if (picked) await (picked.value === "setUp" ? setUpModel(ctx) : useModel(ctx, picked.value));
}

export async function pickEffort(ctx: Ctx): Promise<void> {
  const { provider, model, reasoningEffort = "" } = (await ctx.thread()).settings;
  const options = listProviders(ctx).then((providers) => {
    const efforts =
      providers.find(({ id }) => id === provider)?.models.find(({ name }) => name === model)?.efforts ?? [];
    return ["", ...efforts].map((value) => ({
      label: row(value) || "The model's default",
      value,
      current: value === reasoningEffort,
    }));
  });
  const picked = await pick("Reasoning effort", options);
  if (picked) await ctx.update({ reasoningEffort: picked.value });
}

/** Asks for a provider, its key and a model, which new threads then start with. */
export async function setUpModel(ctx: Ctx): Promise<void> {
  const options = listProviders(ctx).then((providers): Option<agent.Provider | "other">[] => [
    ...providers.map((provider) => ({
      label: `$(${provider.envKey ? "cloud" : "server"}) ${row(provider.name)}`,
      description: provider.error
        ? provider.envKey
          ? "needs an API key"
          : "needs no key"
        : count(provider.models.length, "model"),
      value: provider,
    })),
    { label: "$(gear) Another provider…", description: "add it to config.toml", value: "other" },
  ]);
  const picked = (await pick("Set up a model: provider", options))?.value;
  if (!picked) return;
  if (picked === "other") return openConfig(ctx, "config.toml");

  if (picked.envKey && !(await askForKey(ctx, picked, picked.envKey))) return;
  // The sidecar asks a local server for its models only once a thread has chosen it.
  const before = (await ctx.thread()).settings;
  await ctx.update({ provider: picked.id });
  const provider = (await listProviders(ctx)).find(({ id }) => id === picked.id) ?? picked;
  if (provider.error) ctx.tell("warning", `${provider.name}: ${provider.error}`);
  const choice = await pick("Set up a model: model", modelOptions(provider, (await ctx.thread()).settings));
  const model = choice && (await useModel(ctx, choice.value));
  if (model) await rememberModel(provider.id, model);
  else
    await ctx.update({ provider: before.provider, model: before.model, reasoningEffort: before.reasoningEffort ?? "" });
}

/** Resolves to whether the sidecar now has a key. */
async function askForKey(ctx: Ctx, provider: agent.Provider, variable: string): Promise<boolean> {
  const typed = await vscode.window.showInputBox({
    title: `Set up a model: API key for ${provider.name}`,
    prompt: withoutLinks(
      `Kept in VS Code's secret storage, and given to the sidecar as ${variable}. The sidecar restarts.`,
    ),
    placeHolder: provider.error ? "" : "Leave empty to keep the present key",
    password: true,
    ignoreFocusOut: true,
    validateInput: (key) => (provider.error && !key.trim() ? "Paste the key." : undefined),
  });
  const key = typed?.trim();
  if (key) {
    await ctx.keys.set(variable, key);
    await ctx.restart();
  }
  return key !== undefined;
}
