// The questions that wait for the user. No card takes the focus unasked, so no stray key answers one.

import { useSignalEffect } from "@preact/signals";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { pathOf } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { oneLine, withVisibleControls } from "../../src/text";
import { draft, field, focusComposer, putBack } from "../draft";
import { act, attempt } from "../host";
import { focusRequest, transcript, view } from "../state";
import { OtherThread } from "./Background";
import { Button, Icon, Machine } from "./basics";
import { useTakesKeys, type CardProps } from "./cards";
import { Change } from "./Changes";
import { Question } from "./Question";

const labels: Record<agent.Decision, string> = {
  accept: "Allow",
  acceptForThread: "Allow in this thread",
  acceptAlways: "Always allow",
  decline: "Decline",
  cancel: "Decline and stop",
};

/** The keys of a card are digits. A letter would let the first word of a message answer it. */
const keys: Partial<Record<agent.Decision, string>> = {
  accept: "1",
  acceptForThread: "2",
  acceptAlways: "3",
  decline: "4",
};

const icons: Partial<Record<agent.ApprovalKind, string>> = {
  network: "globe",
  search: "search",
  subagent: "git-branch",
  sandbox: "unlock",
  trust: "workspace-untrusted",
};

/** One card is open, and the others each have a line above it. */
export function Approvals(): VNode | null {
  const [chosen, setChosen] = useState<string>();
  const list = useRef<HTMLDivElement>(null);
  /** Set from an answer by key until the next card has the focus. */
  const goesOnToCard = useRef(false);
  const approvals = view.approvals.value;
  const open = approvals.find(({ approvalId }) => approvalId === chosen) ?? approvals[0];
  const [byNumber, setByNumber] = useState(false);
  const focusCard = (): void => {
    list.current?.querySelector<HTMLElement>("section:not([hidden])")?.focus();
    setByNumber(true);
  };

  useSignalEffect(() => {
    if (focusRequest.value?.target === "approval" && document.hasFocus()) focusCard();
  });
  useLayoutEffect(() => {
    if (goesOnToCard.current && document.hasFocus()) (open ? focusCard : focusComposer)();
    goesOnToCard.current = false;
  }, [open?.approvalId]);
  if (!open) return null;
  const onAnswer = (stayOnCards: boolean): void => {
    goesOnToCard.current = stayOnCards;
    if (!stayOnCards) focusComposer();
  };
  return (
    <div
      class={byNumber ? "approvals by-number" : "approvals"}
      ref={list}
      onPointerDown={() => setByNumber(false)}
      onFocusOut={({ relatedTarget }) => {
        if (list.current?.contains(relatedTarget as Node | null)) return;
        setByNumber(false);
        if (relatedTarget) goesOnToCard.current = false;
      }}
    >
      {approvals.length > 1 && (
        <ul class="queue" aria-label={`${approvals.length} approvals are waiting`}>
          {approvals.map(({ approvalId, title, command, environmentId }) => (
            <li key={approvalId} class="strip">
              <button aria-current={approvalId === open.approvalId} onClick={() => setChosen(approvalId)}>
                <code class="clip">{oneLine(withVisibleControls(command ?? title))}</code>
                <Machine id={environmentId} />
              </button>
            </li>
          ))}
        </ul>
      )}
      {approvals.map((approval) => {
        const Card = approval.kind === "question" ? Question : Approval;
        return (
          <Card
            key={approval.approvalId}
            approval={approval}
            open={approval === open}
            byNumber={byNumber}
            onAnswer={onAnswer}
          />
        );
      })}
    </div>
  );
}

function Approval({ approval, open, byNumber, onAnswer }: CardProps): VNode {
  const { approvalId, threadId, title, environmentId, cwd, command, reason, rule, choices, changes = [] } = approval;
  const card = useRef<HTMLElement>(null);
  const note = useRef("");
  const takesKeys = useTakesKeys(open);
  const [leftOut, setLeftOut] = useState<ReadonlySet<number>>(new Set());
  const hunks = changes.flatMap((change) => change.hunks.map(({ id }) => id));
  const wanted = hunks.filter((id) => !leftOut.has(id));
  const partial = leftOut.size > 0;

  const answer = (decision: agent.Decision, stayOnCards = false, digit?: string): void => {
    const feedback = note.current.trim();
    note.current = "";
    act(
      "answer",
      approvalId,
      { decision, feedback, ...(partial && decision === "accept" && { hunks: wanted }) },
      digit,
    );
    onAnswer(stayOnCards);
  };
  // A card can go without an answer, as when its turn is stopped. Its note then moves to the composer.
  useEffect(() => () => putBack(transcript.peek()?.threadId ?? threadId, note.current.trim()), []);
  const hunkHead = ({ id }: agent.Hunk, name: string): VNode => (
    <label class="hunk-head">
      <input
        type="checkbox"
        checked={!leftOut.has(id)}
        onChange={() => setLeftOut(leftOut.symmetricDifference(new Set([id])))}
      />
      {name}
    </label>
  );
  // Part of a patch is allowed once or not at all.
  const offered = choices.filter(
    (choice) => !partial || !choice.startsWith("accept") || (choice === "accept" && wanted.length > 0),
  );

  /** Like a button, a key allows only what has been scrolled past. Until then it scrolls. */
  const answerByKey = (event: KeyboardEvent, decision: agent.Decision | undefined): void => {
    const box = card.current;
    if (!decision || !box) return;
    event.preventDefault();
    if (event.repeat || !takesKeys) return;
    const unseen = box.scrollHeight - box.scrollTop - box.clientHeight;
    if (decision !== "decline" && unseen > 8) box.scrollBy({ top: box.clientHeight * 0.9 });
    else answer(decision, byNumber, event.key === "Enter" ? undefined : event.key);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented);
    if (event.key === "Escape") {
      event.preventDefault();
      focusComposer();
    } else if (byNumber && isPlain && !(event.target as Element).matches('[type="text"]')) {
      answerByKey(
        event,
        offered.find((choice) => keys[choice] === event.key),
      );
    }
  };
  useEffect(() => {
    const allow = (event: KeyboardEvent): void => {
      const writing = event.target === field.current && (draft.peek() !== "" || view.attachments.peek().length > 0);
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || writing || !offered[0]?.startsWith("accept"))
        return;
      answerByKey(event, offered[0]);
    };
    if (open) window.addEventListener("keydown", allow, { capture: true });
    return () => window.removeEventListener("keydown", allow, { capture: true });
  });

  return (
    <section
      class="approval"
      ref={card}
      hidden={!open}
      tabIndex={-1}
      onKeyDown={onKeyDown}
      aria-label={`Approval: ${title}`}
    >
      <div class="approval-head" role="alert">
        <Icon name={icons[approval.kind] ?? "shield"} />
        <h2>{title}</h2>
      </div>
      <div class="approval-body">
        <OtherThread threadId={threadId} />
        {reason && <p>{reason}</p>}
        {command && <pre class="script">{withVisibleControls(command)}</pre>}
        {changes.map((change) => (
          <div key={change.uri} class="card">
            <Change
              openUpTo={200}
              change={change}
              onOpen={() => attempt("openProposal", approvalId, change.uri)}
              hunkHead={hunks.length > 1 ? hunkHead : undefined}
            />
          </div>
        ))}
        <p class="faint where">
          <Machine id={environmentId} />
          {cwd && <code>{pathOf(cwd)}</code>}
        </p>
        {rule && offered.includes("acceptAlways") && (
          <p class="faint">Always allow saves the rule: {withVisibleControls(rule)}</p>
        )}
      </div>
      <input
        type="text"
        aria-label="Note to the agent"
        placeholder="A note; Enter declines with it"
        onInput={(event) => (note.current = event.currentTarget.value)}
        onKeyDown={(event) =>
          event.key === "Enter" &&
          !event.isComposing &&
          !event.defaultPrevented &&
          note.current.trim() &&
          answer("decline")
        }
      />
      <div class="choices">
        {offered.map((choice) => (
          <Button
            key={choice}
            look={choice === offered[0] && choice.startsWith("accept") ? "primary" : "secondary"}
            label={partial && choice === "accept" ? `Allow ${wanted.length} of ${hunks.length}` : labels[choice]}
            shortcut={takesKeys ? keys[choice] : undefined}
            title={
              choice === offered[0] && choice.startsWith("accept")
                ? "Ctrl+Enter (⌘Enter), from anywhere in the panel"
                : undefined
            }
            onClick={() => answer(choice)}
          />
        ))}
      </div>
    </section>
  );
}
