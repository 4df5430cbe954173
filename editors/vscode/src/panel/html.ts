// The frame of each of our pages, whose policy lets it load nothing but its bundle.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";

export function loadPage(webview: vscode.Webview, extension: vscode.Uri, bundle: "main" | "review"): void {
  const assets = vscode.Uri.joinPath(extension, "dist", "webview");
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
  const asset = (name: string): string => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const nonce = randomUUID();
  const policy = [
    "default-src 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    "img-src data:",
    `font-src ${webview.cspSource}`,
    `style-src ${webview.cspSource}`,
    `script-src 'nonce-${nonce}'`,
  ];
  webview.html = `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <title>Agent Sidecar</title>
    <link rel="stylesheet" href="${asset(`${bundle}.css`)}">
  </head>
  <body><script nonce="${nonce}" src="${asset(`${bundle}.js`)}"></script></body>
</html>`;
}
