// A question of the model's. Its answer allows nothing.

import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type * as agent from "../../src/protocol/generated";
import { focusComposer, putBack } from "../draft";
import { act } from "../host";
import { transcript } from "../state";
import { useTakesKeys, type CardProps } from "./cards";
import { OtherThread } from "./Background";
import { Button, Icon } from "./basics";

export function Question({ approval, open, byNumber, onAnswer }: CardProps): VNode {
  const { approvalId, threadId, title, options = [] } = approval;
  const words = useRef("");
  const takesKeys = useTakesKeys(open);
  const answer = (given: agent.Answer, digit?: string): void => {
    words.current = "";
    act("answer", approvalId, given, digit);
    onAnswer(digit !== undefined);
  };
  // Another client may answer first. What was typed then moves to the composer.
  useEffect(() => () => putBack(transcript.peek()?.threadId ?? threadId, words.current.trim()), []);

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = (event.target as Element).matches("input");
    const feedback = typing
      ? event.key === "Enter" && words.current.trim()
      : byNumber && options[Number(event.key) - 1];
    if (!feedback && event.key !== "Escape") return;
    event.preventDefault();
    if (!feedback) focusComposer();
    else if (typing || (takesKeys && !event.repeat))
      answer({ decision: "accept", feedback }, typing ? undefined : event.key);
  };

  return (
    <section
      class="approval question"
      hidden={!open}
      tabIndex={-1}
      onKeyDown={onKeyDown}
      aria-label={`Question: ${title}`}
    >
      <div class="approval-head" role="alert">
        <Icon name="question" />
        <h2>{title}</h2>
      </div>
      <div class="approval-body">
        <OtherThread threadId={threadId} />
        {options.map((feedback, index) => (
          <Button
            key={index}
            look="secondary"
            label={feedback}
            shortcut={takesKeys ? String(index + 1) : undefined}
            onClick={() => answer({ decision: "accept", feedback })}
          />
        ))}
      </div>
      <input
        type="text"
        aria-label="Your own answer"
        placeholder="Or your own words, and Enter"
        onInput={(event) => (words.current = event.currentTarget.value)}
      />
      <div class="choices">
        <Button label="Skip" title="Let the model decide" onClick={() => answer({ decision: "decline" })} />
      </div>
    </section>
  );
}
