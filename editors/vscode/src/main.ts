import * as vscode from "vscode";
import { createCommands } from "./commands";
import { pathSetting, section, toolsSetting } from "./config";
import { isConfigFile } from "./configFiles";
import { Ctx, Unavailable } from "./ctx";
import { scheme, sourceOf } from "./documents";
import { Panel, viewId } from "./panel/panel";
import { ReviewLenses } from "./review";
import { showStatus } from "./status";
import { messageOf, withoutLinks } from "./text";

let active: Ctx | undefined;

/** Starts nothing: the sidecar is launched when the panel or a command first needs it. */
export function activate(extension: vscode.ExtensionContext): void {
  const ctx = (active = new Ctx(extension));
  const panel = new Panel(ctx);

  const report = async (error: unknown): Promise<void> => {
    if (error instanceof Unavailable) await panel.reveal("composer");
    else if (panel.isVisible) ctx.tell("error", messageOf(error));
    else void vscode.window.showErrorMessage(withoutLinks(messageOf(error)));
  };
  const offerRestart = async (): Promise<void> => {
    if (await vscode.window.showInformationMessage("Restart the sidecar to use the new binary?", "Restart")) {
      await ctx.restart().catch(report);
    }
  };

  extension.subscriptions.push(
    showStatus(ctx),
    vscode.window.registerWebviewViewProvider(viewId, panel, { webviewOptions: { retainContextWhenHidden: true } }),
    vscode.workspace.registerTextDocumentContentProvider(scheme, ctx.documents),
    vscode.languages.registerCodeLensProvider({ scheme }, new ReviewLenses(ctx)),
    vscode.window.onDidChangeActiveTextEditor((editor) => {
      const reviewing = editor !== undefined && sourceOf(editor.document.uri)?.kind === "review";
      void vscode.commands.executeCommand("setContext", `${section}.reviewing`, reviewing);
    }),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => isConfigFile(ctx, uri) && ctx.followConfig().catch(report)),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration(pathSetting)) void offerRestart();
      if (change.affectsConfiguration(toolsSetting)) void ctx.declareTools();
    }),
    ...Object.entries(createCommands(ctx, panel)).map(([name, command]) =>
      vscode.commands.registerCommand(`${section}.${name}`, async (argument?: unknown) => {
        try {
          await command(argument);
        } catch (error) {
          await report(error);
        }
      }),
    ),
  );
}

export async function deactivate(): Promise<void> {
  await active?.sidecar.stop();
}
