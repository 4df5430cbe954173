// A real VS Code, served on loopback, with the packaged extension installed.

import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { required } from "./harness";

const settings = {
  "chat.disableAIFeatures": true,
  "comments.openView": "never",
  "editor.minimap.enabled": false,
  "editor.quickSuggestions": { other: "off" },
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "remote.autoForwardPorts": false,
  "security.workspace.trust.startupPrompt": "always",
  "terminal.integrated.gpuAcceleration": "off",
  "workbench.editor.languageDetection": false,
  // A tooltip would lie over whatever is to be clicked next.
  "workbench.hover.delay": 3_600_000,
  // A webview takes the focus some time after it is asked to, which would close a picker opened meanwhile.
  "workbench.quickOpen.closeOnFocusLost": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
};

export class CodeServer {
  private constructor(
    private readonly child: ChildProcess,
    readonly folder: string,
    readonly url: string,
  ) {}

  static async start(variables: Record<string, string>): Promise<CodeServer> {
    const bin = required("CODE_SERVER_BIN");
    const folder = mkdtempSync(join(tmpdir(), "as-code-"));
    mkdirSync(join(folder, "data", "User"), { recursive: true });
    writeFileSync(join(folder, "data", "User", "settings.json"), JSON.stringify(settings));

    // Nothing is inherited, least of all a model key. The launcher takes its Node from PATH.
    const env = {
      ...variables,
      PATH: `${bin}:/usr/local/bin:/usr/bin:/bin`,
      SHELL: "/bin/bash",
      LANG: "C.UTF-8",
      EXTENSIONS_GALLERY: "{}",
    };
    const flags = [
      "--user-data-dir",
      join(folder, "data"),
      "--extensions-dir",
      join(folder, "extensions"),
      "--disable-telemetry",
      "--disable-update-check",
    ];
    await promisify(execFile)(join(bin, "code-server"), [...flags, "--install-extension", required("VSIX")], { env });

    const child = spawn(join(bin, "code-server"), [...flags, "--auth", "none", "--bind-addr", "127.0.0.1:0"], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    });
    let complaints = "";
    child.stderr.on("data", (text: Buffer) => (complaints += text.toString()));
    const url = await new Promise<string>((resolve, reject) => {
      createInterface(child.stdout).on("line", (line) => {
        const address = /listening on (http:\S+)/.exec(line)?.[1];
        if (address) resolve(address);
      });
      child.on("exit", () => reject(new Error(`code-server ended before it listened: ${complaints}`)));
    });
    return new CodeServer(child, folder, url);
  }

  async stop(): Promise<void> {
    const exited = once(this.child, "exit");
    if (this.child.pid) process.kill(-this.child.pid, "SIGKILL");
    await exited;
    for (const pid of this.sidecars()) process.kill(pid, "SIGKILL"); // those that stay behind are in no group of ours
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Returns the process ids of the sidecars that run from this install's bundled binary. */
  sidecars(): number[] {
    const isSidecar = (pid: string): boolean => {
      try {
        const [program, command] = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
        return command === "serve" && program?.startsWith(this.folder) === true;
      } catch {
        return false; // it has just ended
      }
    };
    return readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name) && isSidecar(name))
      .map(Number);
  }

  /** The file of the settings that belong to this machine, as the extension's do. */
  get settingsFile(): string {
    return join(this.folder, "data", "Machine", "settings.json");
  }

  configure(settings: object): void {
    mkdirSync(dirname(this.settingsFile), { recursive: true });
    writeFileSync(this.settingsFile, JSON.stringify(settings));
  }
}
