// Drives `agent-sidecar acp` with the official TypeScript SDK, and holds every
// message, in both directions, against the schema that the SDK ships.
// interop_test.go scripts the model. Usage: node client.mjs BINARY NODE_MODULES
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { PassThrough, Readable, Writable } from "node:stream";

const [binary, modules] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const acp = await import(require.resolve("@agentclientprotocol/sdk"));
const schema = require("@agentclientprotocol/sdk/schema/v1/schema.json");
const Ajv = require("ajv/dist/2020");

const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const { agent, client } = acp.methods;
const cwd = process.cwd();
const faults = [];
let checked = 0;

// The schema's root accepts any params as an extension's, so each is held against its own method's type.
function faultOf(method, isResponse, value) {
  const [name] = Object.entries(schema.$defs).find(
    ([name, type]) => type["x-method"] === method && name.endsWith("Response") === isResponse,
  );
  return ajv.validate(`acp#/$defs/${name}`, value) ? undefined : `${name}: ${ajv.errorsText()}: ${JSON.stringify(value)}`;
}
assert.ok(faultOf("session/update", false, { sessionId: "s", update: { sessionUpdate: "tool_call" } }), "the validator passes anything");

function watch(stream, asked, answering) {
  createInterface({ input: stream.pipe(new PassThrough()) }).on("line", (line) => {
    const message = JSON.parse(line);
    checked++;
    if (!ajv.validate("acp", message)) faults.push(`envelope: ${line}`);
    if (message.method) {
      asked.set(message.id, message.method);
      faults.push(faultOf(message.method, false, message.params));
    } else if (!message.error) {
      faults.push(faultOf(answering.get(message.id), true, message.result));
    }
  });
}

async function withAgent(work) {
  const child = spawn(binary, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const [toAgent, fromAgent, ours, theirs] = [new PassThrough(), new PassThrough(), new Map(), new Map()];
  watch(toAgent, ours, theirs);
  watch(child.stdout, theirs, ours);
  toAgent.pipe(child.stdin);
  child.stdout.pipe(fromAgent);

  const seen = { updates: [], permissions: [], onUpdate() {} };
  const closed = once(child, "close");
  await acp
    .client({ name: "interop" })
    .onNotification(client.session.update, ({ params }) => {
      seen.updates.push(params.update);
      seen.onUpdate(params.update);
    })
    .onRequest(client.session.requestPermission, ({ params }) => {
      seen.permissions.push(params);
      const { optionId } = params.options.find((option) => option.kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    })
    .onRequest(client.fs.readTextFile, () => ({ content: "unsaved\nold\n" }))
    .onRequest(client.fs.writeTextFile, ({ params }) => {
      seen.written = params.content;
      return {};
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(toAgent), Readable.toWeb(fromAgent)), async (connection) => {
      const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true } };
      const { protocolVersion } = await connection.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
      assert.equal(protocolVersion, 1);
      await work(connection, seen);
    });
  child.stdin.end();
  assert.deepEqual(await closed, [0, null]);
}

const textOf = (updates, kind) => updates.flatMap((u) => (u.sessionUpdate === kind ? u.content.text : [])).join("");
const prompt = async (connection, sessionId, text) =>
  (await connection.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] })).stopReason;

await withAgent(async (connection, seen) => {
  const { sessionId } = await connection.request(agent.session.new, { cwd, mcpServers: [] });
  await connection.request(agent.session.setConfigOption, { sessionId, configId: "approvalPolicy", value: "untrusted" });
  assert.equal(await prompt(connection, sessionId, "work"), "end_turn");
  assert.equal(textOf(seen.updates, "agent_message_chunk"), "All done.");
  assert.deepEqual(seen.permissions.map(({ toolCall }) => toolCall.title.split(" ")[0]), ["[devbox]", "[local]"]);
  assert.equal(seen.written, "unsaved\nnew\n");

  seen.onUpdate = (update) => {
    if (update.content?.[0]?.content?.text.includes("waiting2")) void connection.notify(agent.session.cancel, { sessionId });
  };
  assert.equal(await prompt(connection, sessionId, "wait"), "cancelled");
  await connection.request(agent.session.setMode, { sessionId, modeId: "plan" });
});

await withAgent(async (connection, seen) => {
  const { sessions } = await connection.request(agent.session.list, { cwd });
  const [{ sessionId, title }] = sessions;
  assert.equal(title, "work");
  const { modes } = await connection.request(agent.session.load, { sessionId, cwd, mcpServers: [] });
  assert.equal(modes.currentModeId, "plan");
  assert.equal(textOf(seen.updates, "user_message_chunk"), "workwait");
  assert.deepEqual(seen.updates.flatMap((u) => (u.sessionUpdate === "tool_call" ? u.status : [])), ["completed", "completed", "failed"]);
  await connection.request(agent.session.close, { sessionId });
  await connection.request(agent.session.resume, { sessionId, cwd });
  assert.equal(await prompt(connection, sessionId, "again"), "end_turn");
});

assert.deepEqual(faults.filter(Boolean), []);
console.log(`${checked} messages fit the schema`);
