// The flags that the `when` clauses of package.json ask about.

import * as vscode from "vscode";
import { section } from "./config";

export function setContext(name: string, value: boolean): void {
  void vscode.commands.executeCommand("setContext", `${section}.${name}`, value);
}
