// The dialogs that add a machine and choose its folder.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { askText, pick, required, type Option } from "../pickers/pick";
import type * as agent from "../protocol/generated";
import { messageOf } from "../text";

const title = "Add a machine";
const step = true;

interface Route {
  prompt: string;
  example: string;
  entry: (typed: string) => Partial<agent.NewMachine>;
}

const routes: Option<Route>[] = [
  {
    label: "$(remote) SSH",
    description: "a host that ssh reaches without a password",
    value: { prompt: "The host, as you give it to ssh", example: "me@devbox", entry: (ssh) => ({ ssh }) },
  },
  {
    label: "$(package) Container",
    description: "a running one of Docker or Podman",
    value: { prompt: "The container's name or id", example: "app-1", entry: (container) => ({ container }) },
  },
  {
    label: "$(server) Kubernetes pod",
    description: "in kubectl's current context",
    value: { prompt: "The pod's name", example: "web-0", entry: (pod) => ({ pod }) },
  },
  {
    label: "$(terminal) Program",
    description: "any that speaks to an executor on its stdin and stdout",
    value: {
      prompt: "The program and its arguments. No shell reads them; put quotes round one with spaces",
      example: "/usr/local/bin/reach-runner 7",
      entry: (line) => ({
        program: [...line.matchAll(/"([^"]*)"|'([^']*)'|\S+/g)].map(([word, a, b]) => a ?? b ?? word),
      }),
    },
  },
];

/** One that cannot be reached is not kept, and the dialog starts again from what was typed. */
export async function addMachine(ctx: Ctx): Promise<void> {
  const thread = await ctx.threadParams();
  const route = (await pick(title, routes, { step }))?.value;
  if (!route) return;
  for (let value = "", name: string | undefined, failure: string | undefined; ;) {
    const { prompt, example: placeHolder } = route;
    const typed = await askText({ title, prompt, placeHolder, value, failure, check: required("where it is"), step });
    if (!typed) return;
    value = typed;
    name = await askText({
      title: `${title}: name`,
      prompt: "What you and the agent call it",
      value: name ?? /^(?:[^@\s]*@)?([a-z][\w-]*)/i.exec(typed)?.[1] ?? "",
      check: required("a name"),
      step,
    });
    const place = name && (await askFolder(`${title}: folder`));
    if (!name || !place) return;
    try {
      const machine = { ...thread, ...route.entry(typed), ...place, id: name };
      return await connect(ctx, (token) => ctx.sidecar.request("agent/machine/add", machine, token));
    } catch (error) {
      failure = messageOf(error);
    }
  }
}

/** Gives a known machine to this project and thread. */
export async function useMachine(ctx: Ctx, environmentId: string): Promise<void> {
  const place = await askFolder(`Where to work on ${environmentId}`);
  if (!place) return;
  const use = { ...(await ctx.threadParams()), environmentId, ...place };
  await connect(ctx, (token) => ctx.sidecar.request("agent/machine/use", use, token));
}

async function askFolder(title: string): Promise<Pick<agent.NewMachine, "folder" | "mirror"> | undefined> {
  const options: Option<"find" | "mirror" | "folder">[] = [
    { label: "$(search) Find this project there", description: "or else make a mirror", value: "find" },
    { label: "$(mirror) Mirror this folder", description: "a copy there that is kept equal to it", value: "mirror" },
    { label: "$(folder) A folder that is there…", value: "folder" },
  ];
  const how = (await pick(title, options))?.value;
  if (how !== "folder") return how && { mirror: how === "mirror" };
  const folder = await askText({ title, placeHolder: "~/src/app", check: required("its path") });
  return folder ? { folder } : undefined;
}

async function connect(ctx: Ctx, request: (token: vscode.CancellationToken) => Promise<agent.Report>): Promise<void> {
  const progress = { location: vscode.ProgressLocation.Notification, title: "Connecting", cancellable: true };
  try {
    const { report } = await vscode.window.withProgress(progress, (_, token) => request(token));
    ctx.notices.tell("info", report.trim());
  } finally {
    await ctx.listEnvironments(); // one that failed was listed while it was tried
  }
}
