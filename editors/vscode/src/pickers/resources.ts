// What a thread has at work: running commands and MCP servers.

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
      detail: jobId ? "Detached: runs on when this window closes" : "Ends when this window closes",
      buttons: [stop],
      value: { ...thread, terminalId },
    })),
  );
  if (picked)
    await (picked.button ? ctx.sidecar.request("agent/terminal/kill", picked.value) : ctx.terminals.show(picked.value));
}

/** Lists the MCP servers, and shows the whole error or the tools of the one picked. */
export async function listServers(ctx: Ctx): Promise<agent.MCPServer | undefined> {
  const { servers } = await ctx.sidecar.request("agent/mcp/list", await ctx.threadParams());
  const picked = await pick(
    servers.length > 0 ? "MCP servers" : "No MCP servers are set up in config.toml",
    servers.map((server) => ({
      label: `$(${statusIcons[server.status as agent.Connection]}) ${row(server.name)}`,
      description: row(
        [server.status, server.environmentId, count(server.tools.length, "tool")].filter(Boolean).join(" · "),
      ),
      detail: row(server.error ?? server.tools.join(", ")),
      value: server,
    })),
  );
  const server = picked?.value;
  if (server)
    ctx.notices.tell(
      server.error ? "error" : "info",
      `${server.name}: ${server.error ?? (server.tools.join(", ") || "no tools")}`,
    );
  return server;
}
