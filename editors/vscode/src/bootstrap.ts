// Finds the binary: the setting wins over the one in the package.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import { promisify } from "node:util";
import type * as vscode from "vscode";
import { binaryPath, pathSetting } from "./config";
import { messageOf } from "./text";

export async function findBinary(context: vscode.ExtensionContext): Promise<string> {
  const configured = binaryPath().replace(/^~(?=\/)/, homedir);
  if (configured && !isAbsolute(configured)) {
    // It would be looked for in the workspace, which must not choose what runs.
    throw new Error(`The setting ${pathSetting} must be an absolute path, not "${configured}".`);
  }
  const binary = configured || context.asAbsolutePath("dist/agent-sidecar");
  try {
    await promisify(execFile)(binary, ["version"], { timeout: 30_000 });
  } catch (error) {
    const fix = configured
      ? `Correct the setting ${pathSetting}, or clear it to use the bundled binary.`
      : `Install the package for this platform, or name a binary in the setting ${pathSetting}.`;
    const cause =
      (error as NodeJS.ErrnoException).code === "ENOENT" ? "there is no such file" : messageOf(error).trim();
    throw new Error(`Cannot run ${binary}: ${cause}.\n${fix}`, { cause: error });
  }
  return binary;
}
