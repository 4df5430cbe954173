// The way from a fresh install to a model that works. Nothing is saved until the model has answered.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { count } from "../labels";
import type * as agent from "../protocol/generated";
import { messageOf } from "../text";
import { askModelName, modelOptions } from "./models";
import { askText, pick, required, row, type Option } from "./pick";

const title = "Set up a model";
const step = true;
const stored = "The sidecar stores it for all your editors, in your keyring or a file that only you can read.";

const apis = [
  { label: "Chat Completions", description: "what most servers speak", value: "chat" },
  { label: "OpenAI Responses", value: "responses" },
  { label: "Anthropic Messages", value: "anthropic" },
];

/** Writes the provider and the model into config.toml, and gives them to the thread. It works without one too. */
export async function setUpModel(ctx: Ctx): Promise<void> {
  await ctx.started();
  const listed = ctx.sidecar.request("agent/model/list", {}).then(({ providers }) => providers);
  const picked = (await pick(`${title}: provider`, listed.then(providerOptions), { step }))?.value;
  if (!picked) return;
  const known = picked === "other" ? undefined : picked;

  let checked: agent.ModelCheckParams | undefined;
  for (let tried: agent.ModelCheckParams | undefined, failure: string | undefined; !checked;) {
    tried = await (known ? askKnown(known, failure) : askNew(tried, failure));
    if (!tried) return;
    try {
      const model = await chooseModel(ctx, tried, known?.name ?? tried.provider);
      if (!model) return;
      await check(ctx, { ...tried, model });
      checked = { ...tried, model };
    } catch (error) {
      if (known && !known.envKey) throw error; // there is nothing to type differently
      failure = messageOf(error);
    }
  }
  const provider = known?.id ?? (await askName(checked.provider, await listed));
  if (!provider) return;
  await ctx.sidecar.request("agent/model/save", { ...checked, provider });
  if (ctx.problem.peek()) await ctx.restart();
  await ctx.update({ provider, model: checked.model ?? "" });
  ctx.notices.dismiss();
}

function providerOptions(providers: agent.Provider[]): Option<agent.Provider | "other">[] {
  const describe = ({ error, envKey, models }: agent.Provider): string => {
    if (!error) return count(models.length, "model");
    return envKey ? "needs an API key" : "needs no key";
  };
  return [
    ...providers.map((provider) => ({
      label: `$(${provider.envKey ? "cloud" : "server"}) ${row(provider.name)}`,
      description: describe(provider),
      value: provider,
    })),
    { label: "$(add) Another provider…", description: "any compatible server, by its address", value: "other" },
  ];
}

async function askKnown(provider: agent.Provider, failure?: string): Promise<agent.ModelCheckParams | undefined> {
  if (!provider.envKey) return { provider: provider.id };
  const key = await askText({
    title: `${title}: API key for ${provider.name}`,
    prompt: stored,
    placeHolder: provider.error ? "" : "Leave empty to keep the present key",
    password: true,
    check: (key) => (provider.error && !key ? "Paste the key." : undefined),
    failure,
    step,
  });
  return key === undefined ? undefined : { provider: provider.id, key };
}

/** Starts from what was typed before, if that failed. */
async function askNew(before?: agent.ModelCheckParams, failure?: string): Promise<agent.ModelCheckParams | undefined> {
  const baseUrl = await askText({
    title: `${title}: address`,
    placeHolder: "http://127.0.0.1:8080/v1",
    value: before?.baseUrl ?? "",
    check: (text) =>
      /^https?:\/\//.test(text) && URL.canParse(text) ? undefined : "Type an address such as https://example.com/v1.",
    failure,
    step,
  });
  if (!baseUrl) return undefined;
  const offered = apis.map((api) => ({ ...api, current: api.value === before?.wireApi }));
  const wireApi = (await pick(`${title}: API`, offered, { step }))?.value;
  if (!wireApi) return undefined;
  const key = await askText({
    title: `${title}: API key`,
    prompt: `${stored} Leave it empty if the server needs none.`,
    value: before?.key ?? "",
    password: true,
    step,
  });
  const provider = /([a-z][\w-]*)(\.[a-z]+)?$/.exec(new URL(baseUrl).hostname)?.[1] ?? "mine";
  return key === undefined ? undefined : { provider, baseUrl, wireApi, key };
}

async function chooseModel(ctx: Ctx, setup: agent.ModelCheckParams, name: string): Promise<string | undefined> {
  const { models } = await check(ctx, setup);
  if (models.length === 0) return askModelName(step);
  const picked = await pick(`${title}: model`, modelOptions({ id: setup.provider, name, models }), { step });
  return picked && (picked.value.model ?? askModelName(step));
}

async function check(ctx: Ctx, setup: agent.ModelCheckParams): Promise<agent.Models> {
  const progress = { location: vscode.ProgressLocation.Notification, title: "Trying the provider", cancellable: true };
  return vscode.window.withProgress(progress, (_, token) => ctx.sidecar.request("agent/model/check", setup, token));
}

function askName(value: string, providers: agent.Provider[]): Promise<string | undefined> {
  const check = (name: string): string | undefined => {
    if (providers.some(({ id }) => id === name)) return "There is a provider of that name.";
    return /^[\w-]*$/.test(name) ? required("a name")(name) : "Use letters, digits, - and _.";
  };
  return askText({ title: `${title}: name`, prompt: "It works. What shall config.toml call it?", value, check, step });
}
