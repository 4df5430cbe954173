// Where the user writes. A message sent during a turn steers it.

import { useSignalEffect } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { inputLabel } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { complete, completeCommand, replacedAfter, wordBefore, type Completion } from "../completion";
import { draft, field, focusComposer, setDraft } from "../draft";
import { act } from "../host";
import { onPaste, pasting } from "../paste";
import { isOwnCommand, refreshCommands, runCommand } from "../slash";
import { focusRequest, transcript, view } from "../state";
import { Icon, IconButton } from "./basics";
import { InputBadge } from "./Items";
import { ModelPills } from "./Pills";

function send(): void {
  const [text, threadId] = [draft.peek(), transcript.peek()?.threadId];
  focusComposer();
  if (!threadId || (!text.trim() && view.attachments.peek().length === 0 && !pasting)) return;
  const deliver = (): void => {
    if (draft.peek() !== text || transcript.peek()?.threadId !== threadId) return; // while a command was looked up
    setDraft("");
    if (pasting) void pasting.then(() => act("send", threadId, text));
    else act("send", threadId, text);
  };
  if (!runCommand(text, deliver)) deliver();
}

/** Steps through earlier messages from an empty composer. It never replaces words that were typed. */
function recall(by: -1 | 1, { value, selectionStart }: HTMLTextAreaElement): (() => void) | undefined {
  const all = [...(transcript.peek()?.prompts() ?? []), ...view.prompts.peek()];
  const prompts = [...all.filter((text, index) => text && all.lastIndexOf(text) === index), ""];
  const beyondCaret = by < 0 ? value.slice(0, selectionStart) : value.slice(selectionStart);
  const next =
    prompts.includes(value) && !beyondCaret.includes("\n") ? prompts[prompts.indexOf(value) + by] : undefined;
  return next === undefined ? undefined : () => setDraft(next);
}

/** Returns the completions of a word, and whether they are still those of an earlier form of it. */
function useCompletions(word: string | undefined): { options: Completion[]; stale: boolean } {
  const [found, setFound] = useState<{ word?: string; options: Completion[] }>({ options: [] });
  useEffect(() => {
    let current = true;
    if (word && !word.startsWith("/")) {
      void complete(word)
        .catch(() => [])
        .then((options) => current && setFound({ word, options }));
    }
    return () => void (current = false);
  }, [word]);
  const isCommand = word?.startsWith("/");
  useEffect(() => void (isCommand && refreshCommands()), [isCommand]);
  if (word?.startsWith("/")) return { options: completeCommand(word), stale: false };
  return { options: word && found.word?.[0] === word[0] ? found.options : [], stale: found.word !== word };
}

export function Composer(): VNode {
  const [word, setWord] = useState<string>();
  const [active, setActive] = useState(0);
  const { options, stale } = useCompletions(word);
  const working = Boolean(view.thread.value?.activeTurnId);

  useSignalEffect(() => {
    if (focusRequest.value?.target === "composer") focusComposer();
  });
  useEffect(() => document.getElementById(`option-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

  /** With `run`, a command is run instead of completed. */
  const accept = ({ label }: Completion, run: boolean): void => {
    const input = field.current;
    if (!input || !word) return;
    setWord(undefined);
    if (run && isOwnCommand(label) && runCommand(label)) return;
    if (run && label === input.value && label.startsWith("/")) return send();
    const { value, selectionEnd: caret } = input;
    input.setRangeText(`${label} `, caret - word.length, caret + replacedAfter(value.slice(caret), label), "end");
    setDraft(input.value);
  };
  const handlerOf = (key: string, input: HTMLTextAreaElement): (() => void) | undefined => {
    // The list may lag behind the word, and then it holds the wrong things to accept.
    const isCurrent = !stale && wordBefore(input.value, input.selectionEnd) === word;
    const option = options[active];
    if (option && (isCurrent || !word?.startsWith("/"))) {
      const step = (by: number) => (): void => setActive((active + by + options.length) % options.length);
      const take = (): void => (isCurrent ? accept(option, key === "Enter") : undefined);
      return { ArrowDown: step(1), ArrowUp: step(-1), Enter: take, Tab: take, Escape: () => setWord(undefined) }[key];
    }
    if (key === "ArrowUp" || key === "ArrowDown") return recall(key === "ArrowUp" ? -1 : 1, input);
    return key === "Enter" ? send : undefined;
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (/^(?:ArrowLeft|ArrowRight|Home|End)$/.test(event.key)) setWord(undefined);
    if (event.isComposing || event.shiftKey || event.altKey || event.defaultPrevented || !field.current) return;
    const handler = handlerOf(event.key, field.current);
    if (!handler) return;
    event.preventDefault();
    event.stopPropagation();
    handler();
    if (handler === send) setWord(undefined);
  };
  const stop = (): void => {
    act("run", "stop");
    focusComposer();
  };

  return (
    <div class="composer">
      {options.length > 0 && <Options options={options} active={active} onPick={(option) => accept(option, true)} />}
      <Attachments />
      <textarea
        ref={field}
        rows={2}
        aria-label="Message"
        aria-autocomplete="list"
        aria-controls={options.length > 0 ? "completions" : undefined}
        aria-activedescendant={options.length > 0 ? `option-${active}` : undefined}
        placeholder={working ? "Steer, or Esc to stop" : "Ask anything. @ for files, / for commands"}
        disabled={!transcript.value}
        value={draft.value}
        onInput={({ currentTarget: { value, selectionEnd } }) => {
          setDraft(value);
          setWord(wordBefore(value, selectionEnd));
          setActive(0);
        }}
        onKeyDown={onKeyDown}
        onClick={() => setWord(undefined)}
        onBlur={() => setWord(undefined)}
        onPaste={onPaste}
      />
      <div class="composer-bar">
        <ModelPills />
        <IconButton icon="attach" label="Attach a file, folder or image" onClick={() => act("run", "attach")} />
        {working && <IconButton icon="debug-stop" label="Stop" look="secondary" onClick={stop} />}
        {(!working || draft.value) && (
          <IconButton icon="arrow-up" label={working ? "Steer" : "Send"} look="primary" onClick={send} />
        )}
      </div>
    </div>
  );
}

function Options({
  options,
  active,
  onPick,
}: {
  options: Completion[];
  active: number;
  onPick: (option: Completion) => void;
}): VNode {
  return (
    <ul id="completions" role="listbox" aria-label="Completions" onMouseDown={(event) => event.preventDefault()}>
      {options.map((option, index) => (
        <li
          key={index}
          id={`option-${index}`}
          role="option"
          aria-selected={index === active}
          onClick={() => onPick(option)}
        >
          <Icon name={option.icon} />
          <span class="clip">{option.label}</span>
          <span class="clip detail">{option.detail}</span>
        </li>
      ))}
    </ul>
  );
}

function Attachments(): VNode {
  const selection = view.selection.value;
  const detach = (index: number): void => {
    act("detach", index);
    focusComposer();
  };
  const unfold = ({ text = "" }: agent.Input, index: number): void => {
    setDraft(draft.peek() ? `${draft.peek()}\n${text}` : text);
    detach(index);
  };
  return (
    <div class="chips">
      {view.attachments.value.map((input, index) => (
        <span key={index} class="chip">
          <InputBadge input={input} />
          {input.type === "selection" && !input.uri && (
            <IconButton
              icon="unfold"
              label="Put the pasted text into the message"
              onClick={() => unfold(input, index)}
            />
          )}
          <IconButton icon="close" label={`Remove ${inputLabel(input)}`} onClick={() => detach(index)} />
        </span>
      ))}
      {selection && (
        <span class="chip live" title="The editor's selection goes with your message">
          <Icon name="selection" />
          <span class="clip">{selection}</span>
          <IconButton icon="close" label={`Leave out ${selection}`} onClick={() => act("leaveOutSelection")} />
        </span>
      )}
    </div>
  );
}
