// A real VS Code, served on loopback, with the packaged extension installed.

import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { required } from "./harness";

const settings = {
  "chat.disableAIFeatures": true,
  "comments.openView": "never",
  "editor.cursorBlinking": "solid",
  "editor.minimap.enabled": false,
  "editor.quickSuggestions": { other: "off" },
  "extensions.ignoreRecommendations": true,
  // Markdown loads seventy grammars, and JavaScript starts a language server.
  "files.associations": { "*.md": "plaintext", "*.js": "plaintext" },
  "files.autoSave": "off",
  "git.enabled": false,
  "js/ts.tsserver.automaticTypeAcquisition.enabled": false,
  "js/ts.tsserver.useSyntaxServer": "never",
  "remote.autoForwardPorts": false,
  "security.workspace.trust.startupPrompt": "always",
  "terminal.integrated.gpuAcceleration": "off",
  "workbench.colorTheme": "Dark Modern",
  "workbench.editor.languageDetection": false,
  // A tooltip would lie over whatever is to be clicked next.
  "workbench.hover.delay": 3_600_000,
  // A webview takes the focus some time after it is asked to, which would close a picker opened meanwhile.
  "workbench.quickOpen.closeOnFocusLost": false,
  "workbench.reduceMotion": "on",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
};

/** The built-in extensions that tests need. The other ninety would slow every window's start. */
const builtIn = [
  "css",
  "css-language-features",
  "json",
  "json-language-features",
  "node_modules", // TypeScript itself
  "python",
  "theme-defaults",
  "theme-seti",
  "typescript-basics",
  "typescript-language-features",
];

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
    mkdirSync(join(folder, "built-in"));
    for (const name of builtIn)
      symlinkSync(join(bin, "../share/code-server/lib/vscode/extensions", name), join(folder, "built-in", name));

    // Nothing is inherited, least of all a model key. The launcher takes its Node from PATH.
    const env = {
      ...variables,
      PATH: `${bin}:/usr/local/bin:/usr/bin:/bin`,
      SHELL: "/bin/bash",
      LANG: "C.UTF-8",
      EXTENSIONS_GALLERY: "{}",
      NODE_COMPILE_CACHE: join(folder, "compiled"),
    };
    const flags = [
      "--user-data-dir",
      join(folder, "data"),
      "--extensions-dir",
      join(folder, "extensions"),
      "--builtin-extensions-dir",
      join(folder, "built-in"),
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
    return processes((pid) => {
      const [program, command] = commandLine(pid);
      return command === "serve" && program?.startsWith(this.folder) === true;
    });
  }

  /** Does something while the extension stands still, as it may on a busy machine. */
  whileExtensionStalls(action: () => Promise<void>): Promise<void> {
    const group = (pid: string) => readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)?.split(" ")[2];
    const hosts = processes(
      (pid) => commandLine(pid).includes("--type=extensionHost") && group(pid) === String(this.child.pid),
    );
    return whileStopped(hosts, action);
  }

  /** Replaces the settings that belong to this machine, as the extension's do. */
  writeSettings(settings: object): void {
    const file = join(this.folder, "data", "Machine", "settings.json");
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, JSON.stringify(settings));
  }
}

export async function whileStopped(pids: number[], action: () => Promise<void>): Promise<void> {
  if (pids.length === 0) throw new Error("there is no process to stop");
  for (const pid of pids) process.kill(pid, "SIGSTOP");
  try {
    await action();
  } finally {
    for (const pid of pids) process.kill(pid, "SIGCONT");
  }
}

function commandLine(pid: string): string[] {
  return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
}

function processes(matches: (pid: string) => boolean): number[] {
  return readdirSync("/proc")
    .filter((name) => {
      try {
        return /^\d+$/.test(name) && matches(name);
      } catch {
        return false; // it has just ended
      }
    })
    .map(Number);
}
