// VS Code commands that the user has given the model as tools.

import * as vscode from "vscode";
import { commandTools } from "./config";
import type * as agent from "./protocol/generated";
import { messageOf } from "./text";

export function declaredTools(): agent.DynamicTool[] {
  return [...commandTools()].map(([name, { description, inputSchema, readOnly }]) => ({
    name,
    description,
    inputSchema: inputSchema ?? { type: "object", properties: {} },
    readOnly: readOnly ?? false,
  }));
}

export async function callTool(call: agent.DynamicCall): Promise<agent.DynamicResult> {
  const tool = commandTools().get(call.name);
  if (!tool) return { text: "this editor has no such tool", failed: true };
  try {
    // Many commands take options, and only a schema says that the model may choose them.
    const args: unknown[] = tool.inputSchema ? [JSON.parse(call.arguments)] : [];
    const result = await vscode.commands.executeCommand(tool.command, ...args);
    return { text: typeof result === "string" ? result : JSON.stringify(result ?? null) };
  } catch (error) {
    return { text: messageOf(error), failed: true };
  }
}
