// Forwarded ports: the offer when a command begins to listen, and the list.

import * as vscode from "vscode";
import type { Ctx } from "./ctx";
import { askText, button, pick, row } from "./pickers/pick";
import type * as agent from "./protocol/generated";

/** The user's click is the approval. */
export async function offerPort(ctx: Ctx, { threadId, environmentId, port }: agent.PortListening): Promise<void> {
  // A notification makes links of Markdown, so the machine's name keeps only what an id is made of.
  const machine = environmentId.replace(/[^\w.-]/g, "?");
  const offer = `A command on ${machine} listens on port ${port}. Opening it lets programs on this machine reach it.`;
  if (await vscode.window.showInformationMessage(offer, "Open in Browser"))
    await openInBrowser(await ctx.sidecar.request("agent/port/forward", { threadId, environmentId, port }));
}

export async function listPorts(ctx: Ctx): Promise<void> {
  const thread = await ctx.threadParams();
  const { forwards } = await ctx.sidecar.request("agent/port/list", thread);
  const stop = button("debug-stop", "Stop");
  const picked = await pick<agent.Forward | "another">(
    forwards.length > 0 ? "Forwarded ports" : "No ports are forwarded",
    [
      ...forwards.map((forward) => ({
        label: `$(plug) ${row(forward.reverse ? `Your port ${forward.port}` : `${forward.environmentId}:${forward.port}`)}`,
        description: row(forward.reverse ? `for commands on ${forward.environmentId}` : forward.url),
        buttons: [stop],
        value: forward,
      })),
      { label: "$(add) Forward a Port…", value: "another" },
    ],
  );
  if (!picked) return;
  if (picked.value === "another") return forwardTyped(ctx, thread);
  const { environmentId, port, reverse = false } = picked.value;
  if (picked.button) await ctx.sidecar.request("agent/port/stop", { ...thread, environmentId, port, reverse });
  else if (!reverse) await openInBrowser(picked.value);
}

/** For a port whose offer was dismissed, or that had none. */
export async function forwardTyped(ctx: Ctx, thread: agent.ThreadParams, machine?: string): Promise<void> {
  const form = /^\s*([\w-]+):(\d{1,5})\s*$/;
  const value = machine ? `${machine}:` : "";
  const typed = await askText({
    value,
    valueSelection: [value.length, value.length],
    title: "Forward a port",
    prompt: "Programs on this machine will be able to reach it.",
    placeHolder: "devbox:3000",
    check: (text) => (form.test(text) ? undefined : "Name it as ID:PORT, such as devbox:3000."),
  });
  const [, environmentId, port] = form.exec(typed ?? "") ?? [];
  if (environmentId && port)
    await openInBrowser(
      await ctx.sidecar.request("agent/port/forward", { ...thread, environmentId, port: Number(port) }),
    );
}

/** In a remote window, VS Code carries the port on to the browser's machine. */
export async function openInBrowser({ url }: agent.Forward): Promise<void> {
  await vscode.env.openExternal(vscode.Uri.parse(url));
}
