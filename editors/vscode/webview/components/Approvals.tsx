// The questions that wait for the user. No card takes the focus unasked, so no stray key answers one.

import { useSignalEffect } from "@preact/signals";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { pathOf } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { withVisibleControls } from "../../src/text";
import { act } from "../host";
import { focusRequest, view } from "../state";
import { Button, Icon, Machine } from "./basics";
import { Change } from "./Changes";

const labels: Record<agent.Decision, string> = {
  accept: "Allow",
  acceptForThread: "Allow in this thread",
  acceptAlways: "Always allow",
  decline: "Decline",
  cancel: "Decline and stop",
};

export function Approvals(): VNode {
  const list = useRef<HTMLDivElement>(null);
  useSignalEffect(() => {
    if (focusRequest.value?.target === "approval") list.current?.querySelector("section")?.focus();
  });
  return (
    <div class="approvals" ref={list}>
      {view.approvals.value.map((approval) => (
        <Approval key={approval.approvalId} approval={approval} />
      ))}
    </div>
  );
}

function Approval({ approval }: { approval: agent.Approval }): VNode {
  const { approvalId, threadId, title, environmentId, cwd, command, reason, rule, choices, changes = [] } = approval;
  const [feedback, setFeedback] = useState("");
  const [leftOut, setLeftOut] = useState<ReadonlySet<number>>(new Set());
  const hunks = changes.flatMap((change) => change.hunks.map(({ id }) => id));
  const wanted = hunks.filter((id) => !leftOut.has(id));
  const partial = leftOut.size > 0;

  const answer = (decision: agent.Decision): void => {
    act("answer", approvalId, {
      decision,
      feedback: feedback.trim(),
      ...(partial && decision === "accept" && { hunks: wanted }),
    });
    if (document.hasFocus()) focusRequest.value = { target: "composer" };
  };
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

  return (
    <section class="approval" tabIndex={-1} aria-label={`Approval: ${title}`}>
      <div class="approval-head" role="alert">
        <Icon name="shield" />
        <h2>{title}</h2>
      </div>
      <div class="approval-body">
        {threadId !== view.thread.value?.threadId && (
          <Button
            icon="comment-discussion"
            label="From another thread: show it"
            onClick={() => act("resume", threadId)}
          />
        )}
        {reason && <p>{reason}</p>}
        {command && <pre class="script">{withVisibleControls(command)}</pre>}
        {changes.map((change) => (
          <div key={change.uri} class="card">
            <Change
              openUpTo={200}
              change={change}
              onOpen={() => act("openProposal", approvalId, change.uri)}
              hunkHead={hunks.length > 1 ? hunkHead : undefined}
            />
          </div>
        ))}
        <p class="faint where">
          <Machine id={environmentId} />
          <code>{pathOf(cwd)}</code>
        </p>
        {rule && offered.includes("acceptAlways") && (
          <p class="faint">Always allow saves the rule: {withVisibleControls(rule)}</p>
        )}
      </div>
      <input
        type="text"
        aria-label="Note to the agent"
        placeholder="Or say what to do instead"
        value={feedback}
        onInput={(event) => setFeedback(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && !event.isComposing && feedback.trim() && answer("decline")}
      />
      <div class="choices">
        {offered.map((choice) => (
          <Button
            key={choice}
            look={choice === offered[0] && choice.startsWith("accept") ? "primary" : "secondary"}
            label={partial && choice === "accept" ? `Allow ${wanted.length} of ${hunks.length}` : labels[choice]}
            onClick={() => answer(choice)}
          />
        ))}
      </div>
    </section>
  );
}
