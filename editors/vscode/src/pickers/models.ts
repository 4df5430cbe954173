// Choosing a thread's model and effort.

import * as vscode from "vscode";
import { section } from "../config";
import type { Ctx } from "../ctx";
import type * as agent from "../protocol/generated";
import { askText, pick, required, row, separator, type Option } from "./pick";

async function listProviders(ctx: Ctx): Promise<agent.Provider[]> {
  return (await ctx.sidecar.request("agent/model/list", {})).providers;
}

/** A model that has no name yet is to be asked for. */
interface Choice {
  provider: string;
  model?: string;
}

export function modelOptions(provider: agent.Provider, current?: agent.Settings): Option<Choice>[] {
  return [
    separator(row(provider.name)),
    ...provider.models.map(({ name, contextWindow }) => ({
      label: row(name),
      description: `${Math.round(contextWindow / 1000)}k context`,
      value: { provider: provider.id, model: name },
      current: provider.id === current?.provider && name === current.model,
    })),
    {
      label: "$(edit) Another model…",
      description: row(provider.error ?? provider.name),
      value: { provider: provider.id },
    },
  ];
}

export function askModelName(step: boolean): Promise<string | undefined> {
  return askText({
    title: "Model",
    prompt: "The name that the provider knows it by",
    check: required("its name"),
    step,
  });
}

/** With a name, it takes that model of the thread's provider, or else of the first that lists it. */
export async function pickModel(ctx: Ctx, name?: string): Promise<void> {
  const { settings } = await ctx.thread();
  const usable = listProviders(ctx).then((all) => all.filter(({ id, error }) => !error || id === settings.provider));
  if (name) return ctx.update({ provider: providerOf(name, await usable, settings), model: name });

  const options = usable.then((providers): Option<Choice | "setUp">[] => [
    ...providers.flatMap((provider) => modelOptions(provider, settings)),
    separator(""),
    { label: "$(key) Set up a provider…", value: "setUp" },
  ]);
  const picked = (await pick("Model", options))?.value;
  if (!picked) return;
  if (picked === "setUp") return vscode.commands.executeCommand(`${section}.setUpModel`);
  const model = picked.model ?? (await askModelName(false));
  if (model) await ctx.update({ provider: picked.provider, model });
}

function providerOf(model: string, providers: agent.Provider[], { provider: current }: agent.Settings): string {
  const listing = providers.filter(({ models }) => models.some(({ name }) => name === model)).map(({ id }) => id);
  const hasNoList = providers.some(({ id, error }) => id === current && error);
  const provider = listing.includes(current) ? current : (listing[0] ?? (hasNoList ? current : undefined));
  if (provider === undefined) throw new Error(`No provider lists a model named ${model}. Type /model to choose one.`);
  return provider;
}

export async function pickEffort(ctx: Ctx, name?: string): Promise<void> {
  if (name) return ctx.update({ reasoningEffort: name === "auto" ? "" : name });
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
