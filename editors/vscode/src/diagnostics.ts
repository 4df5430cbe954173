// The problems that other extensions report, for the model.

import * as vscode from "vscode";
import { pathOf } from "./labels";
import type * as agent from "./protocol/generated";

const severities = ["error", "warning", "info", "hint"] as const;

export function diagnosticsOf(
  file: vscode.Uri,
  diagnostics = vscode.languages.getDiagnostics(file),
): agent.Diagnostic[] {
  return diagnostics.map(({ range, severity, message, source }) => ({
    uri: file.toString(),
    line: range.start.line + 1,
    severity: severities[severity],
    message,
    ...(source && { source }),
  }));
}

export async function readDiagnostics({ uris, waitMs }: agent.DiagnosticsParams): Promise<agent.Diagnostics> {
  const files = uris.map((uri) => vscode.Uri.file(pathOf(uri)));
  // Most language servers look only at open documents. A file that is gone has no problems.
  const opened = await Promise.allSettled(files.map((file) => vscode.workspace.openTextDocument(file)));
  const code = opened.flatMap((result) =>
    result.status === "fulfilled" && result.value.languageId !== "plaintext" ? result.value.uri : [],
  );
  if (waitMs > 0 && code.length > 0) await reportedOn(code, waitMs);
  return { diagnostics: files.flatMap((file) => diagnosticsOf(file)) };
}

/** Resolves once every file has had a new report, or when the time is up. */
function reportedOn(files: vscode.Uri[], waitMs: number): Promise<void> {
  const awaited = new Set(files.map(String));
  return new Promise((resolve) => {
    const finish = (): void => {
      clearTimeout(timer);
      listener.dispose();
      resolve();
    };
    const timer = setTimeout(finish, waitMs);
    const listener = vscode.languages.onDidChangeDiagnostics(({ uris }) => {
      for (const uri of uris) awaited.delete(uri.toString());
      if (awaited.size === 0) finish();
    });
  });
}
