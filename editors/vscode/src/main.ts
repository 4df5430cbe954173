import * as vscode from "vscode";
import { alertWhenHidden } from "./alerts";
import { createCommands, leadingToComposer } from "./commands";
import { pathSetting, section, stayBehindSetting, toolsSetting } from "./config";
import { isConfigFile } from "./configFiles";
import { setContext } from "./contextKeys";
import { Ctx, Unavailable } from "./ctx";
import { scheme } from "./documents";
import { RemoteFiles } from "./machines/files";
import { MachineTree } from "./machines/tree";
import { Panel, viewId } from "./panel/panel";
import { rehearsal, rehearse } from "./panel/strayKeys";
import { returnFocusTo } from "./pickers/present";
import { Findings } from "./review/findings";
import { ReviewMarks } from "./review/marks";
import { showStatus } from "./status";
import { messageOf, withoutLinks } from "./text";
import { addWorkspaceFolders, declareTools, followConfig, followDefaultModel, removeFolders } from "./threadSetup";

let active: Ctx | undefined;

/** The sidecar is launched when the panel or a command first needs it, or to pick up work that the last window left. */
export function activate(extension: vscode.ExtensionContext): void {
  const ctx = (active = new Ctx(extension));
  const panel = new Panel(ctx);
  returnFocusTo(panel);

  const report = async (error: unknown): Promise<void> => {
    if (error instanceof Unavailable) await panel.reveal();
    else if (panel.visible.peek()) ctx.notices.tell("error", messageOf(error));
    else void vscode.window.showErrorMessage(withoutLinks(messageOf(error)));
  };
  const offerRestart = async (news: string): Promise<void> => {
    if (await vscode.window.showInformationMessage(`Restart the sidecar to use the new ${news}?`, "Restart")) {
      await ctx.restart().catch(report);
    }
  };

  extension.subscriptions.push(
    showStatus(ctx, panel),
    vscode.window.registerWebviewViewProvider(viewId, panel, { webviewOptions: { retainContextWhenHidden: true } }),
    vscode.workspace.registerTextDocumentContentProvider(scheme, ctx.documents),
    alertWhenHidden(ctx, panel),
    new ReviewMarks(ctx),
    ctx.reviewPage,
    new Findings(ctx),
    new RemoteFiles(ctx),
    new MachineTree(ctx),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => isConfigFile(ctx, uri) && followConfig(ctx).catch(report)),
    // The file may have been edited elsewhere. If it is broken, the next message says so.
    vscode.window.onDidChangeWindowState(({ focused }) => focused && followDefaultModel(ctx).catch(() => undefined)),
    vscode.workspace.onDidChangeWorkspaceFolders(({ removed }) =>
      removeFolders(ctx, removed)
        .then(() => addWorkspaceFolders(ctx))
        .catch(report),
    ),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration(pathSetting)) void offerRestart("binary");
      else if (change.affectsConfiguration(stayBehindSetting)) void offerRestart("setting");
      if (change.affectsConfiguration(toolsSetting)) void declareTools(ctx);
    }),
    ...Object.entries(createCommands(ctx, panel)).map(([name, command]) =>
      vscode.commands.registerCommand(`${section}.${name}`, async (argument?: unknown) => {
        try {
          if (argument !== rehearsal) await command(argument);
        } catch (error) {
          await report(error);
        }
      }),
    ),
  );
  // Until now these commands are disabled, since nothing would notice the keys that follow them.
  void rehearse(leadingToComposer.map((name) => `${section}.${name}`)).then(() => setContext("active", true));
  if (ctx.work.wasLeft) ctx.thread().catch(report);
}

export async function deactivate(): Promise<void> {
  await active?.sidecar.leave();
}
