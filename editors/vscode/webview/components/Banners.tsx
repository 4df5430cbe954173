// What stands above the composer until it is dealt with.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Notice, Problem } from "../../src/panel/messages";
import { focusComposer, runThenType } from "../draft";
import { act } from "../host";
import { view } from "../state";
import { Button, Icon, IconButton } from "./basics";

const setUp: Problem = {
  title: "Set up a model",
  reason: "Use an OpenAI or Anthropic key, a local Ollama or LM Studio, or any compatible server.",
  remedies: [
    { label: "Set up a model", command: "setUpModel" },
    { label: "Edit configuration", command: "openConfig" },
  ],
};

export function Banners(): VNode {
  const [problem, thread] = [view.problem.value, view.thread.value];
  return (
    <div class="banners">
      {view.notices.value.length > 0 && <Notices notices={view.notices.value} />}
      {problem ? (
        <Obstacle problem={problem} icon="error" />
      ) : (
        view.needsModel.value && <Obstacle problem={setUp} icon="key" />
      )}
      {thread && thread.pending.length > 0 && (
        <div class="banner warning offer" role="status">
          <Icon name="history" />
          <p>New settings wait for the next turn.</p>
          <Button
            look="secondary"
            label="Stop and continue"
            title="Stop this turn and continue with the new settings"
            onClick={() => runThenType("stopAndContinue")}
          />
        </div>
      )}
      {thread?.inWorktree && !view.parent.value && (
        <div class="banner info offer" role="status">
          <Icon name="git-branch" />
          <p>This thread works in a worktree.</p>
          {thread.title && !thread.activeTurnId && (
            <Button
              look="secondary"
              label="Bring changes back"
              title="Merge them into your own folder"
              onClick={() => runThenType("applyWorktree")}
            />
          )}
        </div>
      )}
      {thread?.planReady && !thread.activeTurnId && (
        <div class="banner info offer" role="status">
          <Icon name="checklist" />
          <p>The plan is ready.</p>
          <Button look="primary" label="Carry out the plan" onClick={() => runThenType("executePlan")} />
        </div>
      )}
    </div>
  );
}

/** One banner holds them all: the latest, and the others on request. */
function Notices({ notices }: { notices: Notice[] }): VNode {
  const [all, setAll] = useState(false);
  const shown = all ? notices.toReversed() : notices.slice(-1);
  const severity = shown[0]?.severity ?? "info";
  const dismiss = (): void => {
    act("dismissNotices");
    focusComposer();
  };
  return (
    <div class={`banner ${severity}`} role={severity === "error" ? "alert" : "status"}>
      <Icon name={severity} />
      <div>
        <p tabIndex={0}>{shown.map(({ text }) => text).join("\n\n")}</p>
        {notices.length > shown.length && <Button label={`${notices.length - 1} more`} onClick={() => setAll(true)} />}
      </div>
      <IconButton icon="close" label="Dismiss" onClick={dismiss} />
    </div>
  );
}

function Obstacle({ problem: { title, reason, remedies }, icon }: { problem: Problem; icon: "error" | "key" }): VNode {
  return (
    <div class={`banner obstacle ${icon === "error" ? "error" : "info"}`} role="alert">
      <Icon name={icon} />
      <div>
        <h2>{title}</h2>
        <p tabIndex={0}>{reason}</p>
        <div class="choices">
          {remedies.map(({ label, command }, index) => (
            <Button
              key={label}
              look={index === 0 ? "primary" : "secondary"}
              label={label}
              onClick={() => runThenType(command)}
            />
          ))}
        </div>
      </div>
    </div>
  );
}
