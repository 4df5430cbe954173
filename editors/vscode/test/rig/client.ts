// Another client of the editor protocol, with a sidecar of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { createMessageConnection, type MessageConnection } from "vscode-jsonrpc/node";
import { required, type Harness } from "./harness";

/** Lends `use` a connection, and ends its sidecar afterwards. */
export async function withClient(
  { layout }: Harness,
  use: (client: MessageConnection) => Promise<void>,
): Promise<void> {
  const child = spawn(required("AGENT_SIDECAR_TEST_BINARY"), ["serve", "--stdio"], {
    env: {
      ...layout.env,
      OPENAI_BASE_URL: layout.modelUrl,
      PATH: "/usr/bin:/bin",
      DBUS_SESSION_BUS_ADDRESS: "disabled:",
    },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const [client, exited] = [createMessageConnection(child.stdout, child.stdin), once(child, "exit")];
  client.listen();
  try {
    const rootUri = pathToFileURL(layout.workspace).href;
    await client.sendRequest("initialize", { rootUri, capabilities: {}, initializationOptions: { share: true } });
    await use(client);
  } finally {
    client.dispose();
    child.kill();
    await exited;
  }
}
