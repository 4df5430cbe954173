// Where the user writes. A message sent during a turn steers it.

import { useSignalEffect } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { inputLabel } from "../../src/labels";
import { complete, wordBefore, type Completion } from "../completion";
import { act, ask } from "../host";
import { draft, focusRequest, transcript, view } from "../state";
import { Icon, IconButton } from "./basics";
import { InputBadge } from "./Items";
import { ModelPills } from "./Pills";

/** The most that the sidecar takes. */
const imageLimitMiB = 20;

export function setDraft(text: string, threadId = transcript.peek()?.threadId): void {
  if (threadId === transcript.peek()?.threadId) draft.value = text;
  if (threadId) act("saveDraft", threadId, text);
}

function send(): void {
  const [text, threadId] = [draft.peek(), transcript.peek()?.threadId];
  if (!text.trim() && view.attachments.peek().length === 0) return;
  setDraft("");
  ask("send", text).catch(() => {
    const typedSince = threadId === transcript.peek()?.threadId ? draft.peek() : "";
    setDraft(typedSince ? `${text}\n${typedSince}` : text, threadId);
  });
}

function attachImages(event: ClipboardEvent): void {
  for (const image of event.clipboardData?.files ?? []) {
    if (!image.type.startsWith("image/")) continue;
    event.preventDefault();
    if (image.size > imageLimitMiB * 2 ** 20) {
      act("warn", `The image was not attached: it is larger than ${imageLimitMiB} MiB.`);
      continue;
    }
    const reader = new FileReader();
    reader.onload = () =>
      act("attach", { type: "image", mimeType: image.type, data: (reader.result as string).split(",")[1] ?? "" });
    reader.readAsDataURL(image);
  }
}

export function Composer(): VNode {
  const field = useRef<HTMLTextAreaElement>(null);
  const [word, setWord] = useState<string>();
  const [found, setFound] = useState<{ word?: string; options: Completion[] }>({ options: [] });
  const [active, setActive] = useState(0);
  const options = word && found.word?.[0] === word[0] ? found.options : [];
  const working = Boolean(view.thread.value?.activeTurnId);

  useSignalEffect(() => {
    if (focusRequest.value?.target === "composer") field.current?.focus();
  });
  useEffect(() => {
    let current = true;
    if (word) {
      void complete(word)
        .catch(() => [])
        .then((options) => {
          if (!current) return;
          setFound({ word, options });
          setActive(0);
        });
    }
    return () => void (current = false);
  }, [word]);
  useEffect(() => document.getElementById(`option-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

  const accept = ({ label, command }: Completion): void => {
    const input = field.current;
    if (!input || !word) return;
    input.setRangeText(command ? "" : `${label} `, input.selectionEnd - word.length, input.selectionEnd, "end");
    setDraft(input.value);
    setWord(undefined);
    if (command) act("run", command);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing || event.shiftKey || event.altKey) return;
    const option = options[active];
    const step = (by: number) => (): void => setActive((active + by + options.length) % options.length);
    // The list may lag behind the word, and then it holds the wrong things to accept.
    const take = (): void => (option && found.word === word ? accept(option) : undefined);
    const keys: Record<string, () => void> = option
      ? { ArrowDown: step(1), ArrowUp: step(-1), Enter: take, Tab: take, Escape: () => setWord(undefined) }
      : { Enter: send, ...(working && { Escape: () => act("run", "stop") }) };
    const handler = keys[event.key];
    if (!handler) return;
    event.preventDefault();
    event.stopPropagation();
    handler();
    if (handler === send) setWord(undefined);
  };
  const onCaret = (): void =>
    setWord(field.current ? wordBefore(field.current.value, field.current.selectionEnd) : undefined);

  return (
    <div class="composer">
      {options.length > 0 && <Options options={options} active={active} onPick={accept} />}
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
        onInput={(event) => {
          setDraft(event.currentTarget.value);
          onCaret();
        }}
        onKeyDown={onKeyDown}
        onKeyUp={({ key }) => /^(?:ArrowLeft|ArrowRight|Home|End)$/.test(key) && onCaret()}
        onClick={onCaret}
        onBlur={() => setWord(undefined)}
        onPaste={attachImages}
      />
      <div class="composer-bar">
        <ModelPills />
        {working && <IconButton icon="debug-stop" label="Stop" look="secondary" onClick={() => act("run", "stop")} />}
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
  return (
    <div class="chips">
      {view.attachments.value.map((input, index) => (
        <span key={index} class="chip">
          <InputBadge input={input} />
          <IconButton icon="close" label={`Remove ${inputLabel(input)}`} onClick={() => act("detach", index)} />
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
