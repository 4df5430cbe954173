import { expect, test } from "./rig";

test("the model calls the commands that the settings offer it, and no others", async ({ code, harness }) => {
  await code.configure({ "agentSidecar.tools": { "no spaces": { description: "", command: "noop" } } });
  await expect(code.panel.getByText(/agentSidecar\.tools.*"no spaces" needs a name/)).toBeVisible();

  const snippet = { type: "object", properties: { snippet: { type: "string" } } };
  await code.configure({
    "agentSidecar.tools": {
      insert: { description: "Types at the cursor", command: "editor.action.insertSnippet", inputSchema: snippet },
      layout: { description: "Describes the editor groups", command: "vscode.getEditorLayout", readOnly: true },
      broken: { description: "Was uninstalled", command: "no.such.command" },
    },
  });
  await expect(code.panel.getByText(/needs a name/)).toBeHidden();
  await code.newThread();
  await code.openFile("README.md");
  await harness.play(
    { tool: "insert", arguments: { snippet: "typed by the model" } },
    { tool: "layout", arguments: {} },
    { tool: "broken", arguments: {} },
    { say: "Done." },
  );
  await code.send("go");
  await code.turnEnded();
  await expect(code.editor).toContainText(/typed\sby\sthe\smodel/);
  expect((await harness.lastRequest()).results).toEqual([
    "null",
    expect.stringContaining('"groups"'),
    expect.stringContaining("no.such.command"),
  ]);

  await code.command("File: Revert File");
});
