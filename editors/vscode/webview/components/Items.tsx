// One view for each type of item.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { duration, inputLabel, pathOf } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { withVisibleControls } from "../../src/text";
import { focusComposer, whileLeaving } from "../draft";
import { act, attempt } from "../host";
import { outputLimit, type ItemRow } from "../transcript";
import { Button, Fold, Icon, IconButton, Machine, Mark, Output, standingOf } from "./basics";
import { Change } from "./Changes";
import { Markdown } from "./Markdown";

interface Props {
  item: agent.Item;
  turnId: string;
}

/** How many of the files that a command changed its card names. The review has all. */
const namedFiles = 10;
/** How much of a long message is shown at first. */
const foldedLines = 6;
const foldedCharacters = 600;

const views: Partial<Record<agent.ItemType, (props: Props) => VNode | null>> = {
  userMessage: UserMessage,
  reasoning: Reasoning,
  command: Command,
  fileChange: FileChanges,
  toolCall: ToolCall,
  plan: Plan,
  compaction: Compaction,
  undo: Undo,
};

export function Item({ row }: { row: ItemRow }): VNode {
  const item = row.item.value;
  const View = views[item.type] ?? AgentMessage;
  return (
    <div class={`row ${item.type}`}>
      <View item={item} turnId={row.turnId} />
    </div>
  );
}

function UserMessage({ item }: Props): VNode {
  const attached = item.input?.filter(({ type }) => type !== "text") ?? [];
  return (
    <>
      <IconButton
        icon="edit"
        label="Edit and resend: rewind to before this message"
        onClick={() => attempt("rewind", item.id, "edit")}
      />
      <div class="bubble">
        <h2 class="unseen">You</h2>
        <Words text={item.text ?? ""} />
        {attached.length > 0 && (
          <div class="chips">
            {attached.map((input, index) => (
              <span key={index} class="chip">
                <InputBadge input={input} />
              </span>
            ))}
          </div>
        )}
      </div>
    </>
  );
}

/** What the user wrote. A long text shows only its start until it is asked for. */
export function Words({ text }: { text: string }): VNode {
  const [whole, setWhole] = useState(false);
  const start = text.slice(0, foldedCharacters).split("\n", foldedLines).join("\n");
  const long =
    text.length - start.length > foldedCharacters / 4 || text.split("\n", 2 * foldedLines).length === 2 * foldedLines;
  return (
    <>
      <div class="words">{long && !whole ? `${start.toWellFormed()}…` : text}</div>
      {long && (
        <Button
          icon={whole ? "fold" : "unfold"}
          label={whole ? "Show less" : "Show all"}
          onClick={() => setWhole(!whole)}
        />
      )}
    </>
  );
}

export function InputBadge({ input }: { input: agent.Input }): VNode {
  const icons: Partial<Record<agent.InputType, string>> = {
    selection: "selection",
    diagnostics: "warning",
    image: "file-media",
  };
  return (
    <>
      {input.data ? (
        <img src={`data:${input.mimeType ?? ""};base64,${input.data}`} alt="" />
      ) : (
        <Icon name={icons[input.type] ?? "file"} />
      )}
      <span class="clip">{inputLabel(input)}</span>
    </>
  );
}

function AgentMessage({ item }: Props): VNode {
  return <Markdown text={item.text} streaming={item.status === "running"} />;
}

function Reasoning({ item }: Props): VNode | null {
  const thinking = standingOf(item) === "running";
  if (!thinking && !item.text) return null;
  const gist = item.text?.slice(0, 200).trim().split("\n")[0]?.replaceAll("**", "");
  const head = (
    <>
      <Icon name="lightbulb" />
      <span class={thinking ? "pulse" : ""}>{thinking ? "Thinking" : "Thought"}</span>
      <span class="clip gist">{gist}</span>
    </>
  );
  return (
    <Fold class="aside" head={head}>
      <Markdown text={item.text} streaming={item.status === "running"} />
    </Fold>
  );
}

function Command({ item, turnId }: Props): VNode | null {
  const { command } = item;
  if (!command) return null;
  const { terminalId, exitCode, signal, durationMs, sandboxed, detached } = command;
  const standing = standingOf(item);
  const output = item.text?.slice(-outputLimit).trimEnd();
  const head = (
    <>
      <Mark standing={standing} />
      <code class="line">{command.line}</code>
      <Machine id={item.environmentId} />
    </>
  );
  const words: Partial<Record<typeof standing, string>> = {
    waiting: "waiting for approval",
    disconnected: "not connected",
    declined: "declined",
    interrupted: "stopped",
  };
  const outcome = words[standing] ?? signal ?? (exitCode !== undefined && `exit ${exitCode}`);
  const facts = [
    durationMs && duration(durationMs),
    detached && "detached",
    terminalId !== undefined && !sandboxed && "no sandbox",
  ].filter(Boolean);
  return (
    <Fold class="card" head={head} startOpen>
      {output && <Output text={output} label="Output" />}
      <Failure item={item} />
      {standing === "disconnected" && terminalId !== undefined && (
        <p class="failure">The link to {item.environmentId} is down. The command may still be running there.</p>
      )}
      <CommandChanges item={item} turnId={turnId} />
      <div class="card-foot">
        {outcome && <span class={`outcome ${standing}`}>{outcome}</span>}
        <span class="facts">{facts.join(" · ")}</span>
        <span class="cwd" title={pathOf(command.cwd)}>
          <Icon name="folder" />
          <span class="clip">{pathOf(command.cwd).split("/").at(-1)}</span>
        </span>
        {standing === "running" && terminalId !== undefined && (
          <Button
            icon="terminal"
            label="Terminal"
            title="Open in a terminal"
            onClick={() => act("openTerminal", terminalId)}
          />
        )}
        {(standing === "running" || standing === "disconnected") && terminalId !== undefined && (
          <Button
            icon="debug-stop"
            label="End"
            title="End this command"
            onClick={() => attempt("stopCommand", terminalId)}
          />
        )}
      </div>
    </Fold>
  );
}

function CommandChanges({ item: { changes = [] }, turnId }: Props): VNode {
  return (
    <>
      {changes.slice(0, namedFiles).map((change) => {
        const { environmentId, uri } = change;
        return (
          <Change
            key={uri}
            change={change}
            openUpTo={0}
            onOpen={() => attempt("review", turnId, { environmentId, uri })}
          />
        );
      })}
      {changes.length > namedFiles && (
        <Button icon="diff-multiple" label="More files…" onClick={() => attempt("review", turnId)} />
      )}
    </>
  );
}

function FileChanges({ item, turnId }: Props): VNode {
  const standing = standingOf(item);
  const mark = <Mark standing={standing} done="edit" />;
  const changes = item.changes ?? [];
  return (
    <div class="card">
      {changes.map((change) => {
        const { environmentId, uri } = change;
        const onOpen = standing === "completed" ? () => attempt("review", turnId, { environmentId, uri }) : undefined;
        // Until it is applied, the approval's card shows the lines.
        return (
          <Change
            openUpTo={24}
            key={uri}
            change={standing === "completed" ? change : { ...change, hunks: [] }}
            mark={mark}
            onOpen={onOpen}
          />
        );
      })}
      {changes.length === 0 && (
        <div class="fold-head">
          {mark} <span class="path">Edit</span> <Machine id={item.environmentId} />
        </div>
      )}
      <Failure item={item} />
    </div>
  );
}

function Subagent({ item, turnId, threadId }: Props & { threadId: string }): VNode {
  const head = (
    <>
      <Mark standing={standingOf(item)} done="hubot" />
      <span class="clip path">{item.tool?.title}</span>
      <Machine id={item.environmentId} />
    </>
  );
  const open = (): void => {
    focusComposer();
    void whileLeaving(attempt("showSubagent", threadId));
  };
  const tools = <IconButton icon="comment-discussion" label="Open the subagent's thread" onClick={open} />;
  return (
    <Fold class="card subagent" head={head} tools={tools} startOpen>
      {item.text && (
        <div class="explanation">
          <Words text={item.text} />
        </div>
      )}
      <Failure item={item} />
      <CommandChanges item={item} turnId={turnId} />
    </Fold>
  );
}

function ToolCall({ item, turnId }: Props): VNode {
  if (item.tool?.threadId) return <Subagent item={item} turnId={turnId} threadId={item.tool.threadId} />;
  const standing = standingOf(item);
  const head = (
    <>
      <Mark standing={standing} done={item.tool?.server ? "plug" : "eye"} />
      <span class="clip">{item.tool?.title}</span>
      <Machine id={item.environmentId} />
    </>
  );
  return (
    <Fold class="aside" head={head} startOpen={standing === "failed"}>
      <div class="card">
        <Output text={item.tool?.arguments ?? ""} label="Arguments" />
        {item.text && <Output text={item.text.slice(0, outputLimit)} label="Result" />}
        <Failure item={item} />
      </div>
    </Fold>
  );
}

function Plan({ item }: Props): VNode {
  const steps = item.steps ?? [];
  const icons: Record<string, string> = { completed: "pass-filled", in_progress: "record" };
  const head = (
    <>
      <Icon name="checklist" />
      <strong class="path">Plan</strong>
      <span class="faint">
        {steps.filter(({ status }) => status === "completed").length} of {steps.length} done
      </span>
    </>
  );
  return (
    <Fold class="card" head={head} startOpen>
      {item.text && <p class="explanation">{item.text}</p>}
      <ol class="steps">
        {steps.map(({ step, status }, index) => (
          <li key={index} class={status}>
            <Icon name={icons[status] ?? "circle-large-outline"} />
            <span class="unseen">{status.replace("_", " ")}: </span>
            <span>{step}</span>
          </li>
        ))}
      </ol>
    </Fold>
  );
}

function Compaction({ item }: Props): VNode {
  const standing = standingOf(item);
  const words: Partial<Record<typeof standing, string>> = {
    running: "Compacting the context",
    completed: "Context compacted",
  };
  const head = (
    <>
      <Mark standing={standing} done="fold" />
      <span>{words[standing] ?? "Context not compacted"}</span>
    </>
  );
  return (
    <Fold class="aside" head={head}>
      <Markdown text={item.text} streaming={item.status === "running"} />
      <Failure item={item} />
    </Fold>
  );
}

function Undo({ item }: Props): VNode {
  return (
    <div class="banner info" role="status">
      <Icon name="discard" />
      <p>{withVisibleControls(item.text ?? "")}</p>
    </div>
  );
}

function Failure({ item }: { item: agent.Item }): VNode | null {
  return item.error ? <p class={`failure ${item.status}`}>{item.error}</p> : null;
}
