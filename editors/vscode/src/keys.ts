// Moves the API keys that an earlier release kept in VS Code's secret storage into the sidecar's store.

import type { SecretStorage } from "vscode";
import type { Sidecar } from "./sidecar";

/** It holds the keys by the variable that the sidecar reads each from. */
export const oldKeys = "keys.v1";

/** A key leaves the secret storage only once its provider has one. One that no provider uses waits for that. */
export async function moveKeys(
  secrets: Pick<SecretStorage, "get" | "store" | "delete">,
  sidecar: Pick<Sidecar, "request">,
): Promise<void> {
  const stored = await secrets.get(oldKeys);
  if (!stored) return;
  const keys = new Map(Object.entries(JSON.parse(stored) as Record<string, string>));
  const left = new Map(keys);
  const { providers } = await sidecar.request("agent/model/list", {});
  for (const { id, envKey = "", hasStoredKey } of providers) {
    const key = keys.get(envKey);
    if (!key) continue;
    // A stored key is from `agent-sidecar login`, and so is the newer.
    if (!hasStoredKey) await sidecar.request("agent/model/save", { provider: id, key });
    left.delete(envKey);
  }
  await (left.size > 0 ? secrets.store(oldKeys, JSON.stringify(Object.fromEntries(left))) : secrets.delete(oldKeys));
}
