// The model of a new thread. config.toml decides; a pick in the panel holds until that names another.

import { isDeepStrictEqual } from "node:util";
import type * as agent from "./protocol/generated";
import type { Sidecar } from "./sidecar";
import type { Store } from "./store";

interface Kept {
  picked?: agent.ModelChoice;
  /** What config.toml said when it was last looked at. */
  configured: agent.ModelChoice;
}

export class ModelChoice {
  private readonly name: string;

  constructor(
    private readonly sidecar: Sidecar,
    private readonly store: Store,
  ) {
    this.name = `${store.workspace}.model`;
  }

  async picked(): Promise<agent.ModelChoice | undefined> {
    await this.news();
    return this.store.readJson<Kept>(this.name)?.picked;
  }

  async keep({ provider, model, reasoningEffort = "" }: agent.Settings): Promise<void> {
    const configured = await this.sidecar.request("agent/model/default", {});
    this.store.writeJson(this.name, { picked: { provider, model, reasoningEffort }, configured } satisfies Kept);
  }

  /** Returns, once, what config.toml names if that has changed, and drops the pick. */
  async news(): Promise<agent.ModelChoice | undefined> {
    const configured = await this.sidecar.request("agent/model/default", {});
    const kept = this.store.readJson<Kept>(this.name);
    if (isDeepStrictEqual(kept?.configured, configured)) return undefined;
    this.store.writeJson(this.name, { configured } satisfies Kept);
    return kept && configured;
  }
}
