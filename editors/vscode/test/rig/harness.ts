// The sidecar's own harness: scratch folders, a real remote exec-server, and the scripted model.

import { spawn, type ChildProcessByStdio } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

/** Bounds every wait for a condition. */
export const patienceMs = Number(process.env.PATIENCE_MS ?? 60_000);

/** One reply of the model. docs/harness.md lists the keys. */
export type Reply = Record<string, unknown>;
export type Machine = "local" | "devbox";

interface Layout {
  home: string;
  workspace: string;
  modelUrl: string;
  environments: Record<Machine, string>;
  env: Record<string, string>;
}

export interface ModelRequest {
  model: string;
  effort: string;
  text: string;
  results: string[];
  body: unknown;
}

export function run(cmd: string, more: object = {}): Reply {
  return { tool: "exec_command", arguments: { cmd, ...more } };
}

export function patch(machine: Machine, body: string): Reply {
  return {
    tool: "apply_patch",
    arguments: { input: `*** Begin Patch\n*** Environment ID: ${machine}\n${body}\n*** End Patch\n` },
  };
}

export function required(variable: string): string {
  const value = process.env[variable];
  if (!value) throw new Error(`${variable} is not set; run these tests with: make test-vscode`);
  return value;
}

export class Harness {
  readonly configFile: string;
  /** The scenario's config.toml. */
  readonly config: string;
  private lastId = 0;
  private lastAnswer: Promise<unknown> = Promise.resolve();
  private requestsSeen = 0;

  private constructor(
    private readonly child: ChildProcessByStdio<Writable, Readable, null>,
    private readonly lines: AsyncIterator<string, undefined>,
    readonly layout: Layout,
  ) {
    this.configFile = join(layout.home, "config.toml");
    this.config = readFileSync(this.configFile, "utf8");
  }

  static async start(): Promise<Harness> {
    const child = spawn(
      required("AGENT_SIDECAR_TEST_BINARY"),
      ["harness", "--serve", join(__dirname, "scenario.toml")],
      { stdio: ["pipe", "pipe", "inherit"] },
    );
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    return new Harness(child, lines, await next<Layout>(lines));
  }

  async stop(): Promise<void> {
    this.child.stdin.end();
    if (this.child.exitCode === null) await once(this.child, "exit");
  }

  call<T>(method: string, params: object): Promise<T> {
    const answer = this.lastAnswer.then(async () => {
      this.child.stdin.write(`${JSON.stringify({ id: ++this.lastId, method, params })}\n`);
      const { result, error } = await next<{ result: T; error?: { message: string } }>(this.lines);
      if (error) throw new Error(`harness ${method}: ${error.message}`);
      return result;
    });
    this.lastAnswer = answer;
    return answer;
  }

  play(...replies: Reply[]): Promise<void> {
    return this.call("play", { replies });
  }

  release(gate: string): Promise<void> {
    return this.call("release", { gate });
  }

  async lastRequest(): Promise<ModelRequest> {
    const from = Math.max(0, this.requestsSeen - 1);
    const { requests } = await this.call<{ requests: ModelRequest[] }>("requests", { from });
    this.requestsSeen = from + requests.length;
    const last = requests.at(-1);
    if (!last) throw new Error("the model has had no request");
    return last;
  }

  path(machine: Machine, name: string): string {
    return join(this.layout.environments[machine], name);
  }

  read(machine: Machine, name: string): string | undefined {
    const path = this.path(machine, name);
    return existsSync(path) ? readFileSync(path, "utf8") : undefined;
  }

  write(machine: Machine, name: string, text: string): void {
    const path = this.path(machine, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
}

async function next<T>(lines: AsyncIterator<string, undefined>): Promise<T> {
  const { value } = await lines.next();
  if (value === undefined) throw new Error("the harness has ended");
  return JSON.parse(value) as T;
}
