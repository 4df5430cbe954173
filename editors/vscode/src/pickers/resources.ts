// What a thread has at work: running commands and MCP servers.

import * as vscode from "vscode";
import type { Ctx } from "../ctx";
import { count, pathOf, statusIcons } from "../labels";
import type * as agent from "../protocol/generated";
import { button, pick, row } from "./pick";

export async function listCommands(ctx: Ctx): Promise<void> {
  const thread = await ctx.threadParams();
  const { terminals } = await ctx.sidecar.request("agent/terminal/list", thread);
  const stop = button("debug-stop", "Stop");
  const picked = await pick(
    terminals.length > 0 ? "Running commands" : "No commands are running",
    terminals.map(({ terminalId, command, environmentId, cwd, jobId }) => ({
      label: `$(terminal) ${row(command)}`,
      description: row(`${environmentId} · ${pathOf(cwd)}`),
      detail: jobId ? "Detached: runs on when this window closes" : "Ends once no window or turn has this thread",
      buttons: [stop],
      value: { ...thread, terminalId },
    })),
  );
  if (picked)
    await (picked.button ? ctx.sidecar.request("agent/terminal/kill", picked.value) : ctx.terminals.show(picked.value));
}

/** Lists the MCP servers, and signs in to the one picked, or shows its whole error or its tools. */
export async function listServers(ctx: Ctx): Promise<agent.MCPServer | undefined> {
  const { servers } = await ctx.sidecar.request("agent/mcp/list", await ctx.threadParams());
  const picked = await pick(
    servers.length > 0 ? "MCP servers" : "No MCP servers are set up in config.toml",
    servers.map((server) => ({
      label: `$(${statusIcons[server.status as agent.Connection]}) ${row(server.name)}`,
      description: row(
        [server.status, server.environmentId, count(server.tools.length, "tool")].filter(Boolean).join(" · "),
      ),
      detail: server.needsSignIn ? "Sign in…" : row(server.error ?? server.tools.join(", ")),
      value: server,
    })),
  );
  const server = picked?.value;
  if (server?.needsSignIn) await signIn(ctx, server.name);
  else if (server)
    ctx.notices.tell(
      server.error ? "error" : "info",
      `${server.name}: ${server.error ?? (server.tools.join(", ") || "no tools")}`,
    );
  return server;
}

async function signIn(ctx: Ctx, name: string): Promise<void> {
  const params = { ...(await ctx.threadParams()), name };
  const { url } = await ctx.sidecar.request("agent/mcp/login", params);
  // With the sidecar on a remote machine, this forwards the port that the browser returns to.
  await vscode.env.asExternalUri(vscode.Uri.parse(new URL(url).searchParams.get("redirect_uri") ?? url));
  void vscode.env.openExternal(vscode.Uri.parse(url));
  const progress = {
    location: vscode.ProgressLocation.Notification,
    title: "Waiting for you to sign in",
    cancellable: true,
  };
  const { error } = await vscode.window.withProgress(progress, (_, token) =>
    ctx.sidecar.request("agent/mcp/awaitLogin", params, token),
  );
  ctx.notices.dismiss(({ text }) => text.startsWith(`The MCP server ${name}:`));
  ctx.notices.tell(error ? "error" : "info", error ? `${name}: ${error}` : `Signed in to ${name}.`);
}
