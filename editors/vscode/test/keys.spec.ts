import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { moveKeys, oldKeys } from "../src/keys";
import { expect, test } from "./rig";
import { withClient } from "./rig/client";

// No test can fill the extension's own secret storage, so a Map stands in for it.
test("keys move from the secret storage to the sidecar, and replace none, even of a provider that fails", async ({
  harness,
}) => {
  const provider = (id: string, url = harness.layout.modelUrl) =>
    `[model_providers.${id}]\nbase_url = "${url}"\nenv_key = "KEY_${id}"\n`;
  const config = `${harness.config}\n${provider("a")}${provider("b", `${harness.layout.modelUrl}/lists-nothing`)}`;
  writeFileSync(harness.configFile, config);
  const kept = new Map([[oldKeys, JSON.stringify({ KEY_a: "old-key-of-a", KEY_b: "old-key-of-b", GONE: "unused" })]]);
  const secrets = {
    get: (name: string) => Promise.resolve(kept.get(name)),
    store: (name: string, value: string) => Promise.resolve(void kept.set(name, value)),
    delete: (name: string) => Promise.resolve(void kept.delete(name)),
  };
  await withClient(harness, async (client) => {
    await client.sendRequest("agent/model/save", { provider: "b", key: "new-key-of-b" });
    await moveKeys(secrets, { request: (method, params) => client.sendRequest(method, params) });
    const stored = readFileSync(join(dirname(harness.configFile), "credentials.json"), "utf8");
    expect(stored.match(/\w+-key-of-\w/g)?.sort()).toEqual(["new-key-of-b", "old-key-of-a"]);
    await client.sendRequest("agent/model/forgetKeys", {});
  });
  expect(kept.get(oldKeys)).toBe('{"GONE":"unused"}');
  expect(readFileSync(harness.configFile, "utf8")).toBe(config);
  writeFileSync(harness.configFile, harness.config);
});
