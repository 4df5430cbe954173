import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { expect, test } from "./rig";

/** An MCP server without tools, and its OAuth server, whose user always agrees. */
async function answer(request: IncomingMessage): Promise<[status: number, body?: object, location?: string]> {
  const { pathname, searchParams } = new URL(request.url ?? "", "http://127.0.0.1");
  if (pathname === "/register") return [201, { client_id: "vscode" }];
  if (pathname === "/token") return [200, { access_token: "a-token", token_type: "Bearer" }];
  if (pathname === "/authorize")
    return [302, {}, `${searchParams.get("redirect_uri")}?code=a&state=${searchParams.get("state")}`];
  if (pathname !== "/mcp" || request.method !== "POST") return [404];
  if (request.headers.authorization !== "Bearer a-token") return [401];
  const { id, method } = (await json(request)) as { id?: number; method: string };
  if (method !== "initialize") return [id === undefined ? 202 : 404];
  return [200, { jsonrpc: "2.0", id, result: { protocolVersion: "2025-06-18", serverInfo: { name: "tracker" } } }];
}

test("an MCP server that asks for it is signed in to", async ({ code, harness }) => {
  const tracker = createServer((request, reply) => {
    void answer(request).then(([status, body, location]) =>
      reply
        .writeHead(status, { "content-type": "application/json", ...(location && { location }) })
        .end(JSON.stringify(body)),
    );
  });
  await once(tracker.listen(0, "127.0.0.2"), "listening"); // code-server rewrites a link to 127.0.0.1
  const url = `http://127.0.0.2:${(tracker.address() as AddressInfo).port}/mcp`;
  writeFileSync(harness.configFile, `${harness.config}\n[mcp_servers.tracker]\nurl = "${url}"\n`);
  await code.command("Agent: Restart");
  await expect(code.panel.locator(".banners")).toContainText("needs you to sign in");

  await code.command("Agent: MCP Servers…");
  await code.pick(/tracker.*Sign in/);
  const opened = code.page.context().waitForEvent("request", (request) => request.url().includes("/authorize"));
  await code.page.getByRole("dialog").getByRole("button", { name: "Open", exact: true }).click();
  await fetch((await opened).url()); // the rig's browser reaches only the editor's own address
  await expect(code.panel.locator(".banners")).toHaveText(/^\s*Signed in to tracker\.\s*$/);
  for (const page of code.page.context().pages()) if (page !== code.page) await page.close();
  tracker.close();
});
