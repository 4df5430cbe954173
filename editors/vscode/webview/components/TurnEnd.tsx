// What stands under a turn: its progress or outcome, its timing and its frozen settings.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { choiceOf, clock, count, dollars, duration, pathOf } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { focusComposer, runThenType, whileLeaving } from "../draft";
import { act, ask, attempt, ignore } from "../host";
import { view } from "../state";
import type { EndRow, Transcript } from "../transcript";
import { Button, Fold, Icon, IconButton } from "./basics";

/** `latest` means that no turn has followed it. */
export function TurnEnd({ row, latest }: { row: EndRow; latest: boolean }): VNode {
  const { turnId, outcome, reviewable, answer, messageId } = row;
  const [copied, setCopied] = useState(false);
  const review = view.latestReview.value;
  const files = review?.turnId === turnId ? review.files : 0;
  const words: Partial<Record<agent.Status, string>> = { completed: "Worked for", interrupted: "Stopped after" };
  const { totalMs } = outcome.timing; // unknown for a turn that a crash ended
  const head = (
    <span class="clip">
      {totalMs === 0 && outcome.status === "interrupted"
        ? "Stopped"
        : `${words[outcome.status] ?? "Failed after"} ${duration(totalMs)}`}
      {outcome.usage.costUsd && ` · ${dollars(outcome.usage.costUsd)}`}
    </span>
  );
  const copy = (text: string): void => {
    act("copy", text);
    setCopied(true);
    setTimeout(() => setCopied(false), 2000);
  };
  const fork = (): Promise<void> => {
    focusComposer();
    return whileLeaving(attempt("fork", turnId));
  };
  const tools = (
    <div class="end-tools">
      {latest && outcome.status !== "completed" && (
        <Button icon="refresh" label="Retry" onClick={() => runThenType("retry")} />
      )}
      {reviewable && (
        <>
          <Button
            icon="diff-multiple"
            label={files > 0 ? `Review ${count(files, "file")}` : "Review"}
            onClick={() => attempt("review", turnId)}
          />
          <IconButton icon="discard" label="Undo this turn's changes" onClick={() => attempt("undo", turnId)} />
        </>
      )}
      {answer && <IconButton icon={copied ? "check" : "copy"} label="Copy the answer" onClick={() => copy(answer)} />}
      {latest && outcome.status === "completed" && messageId && (
        <IconButton icon="refresh" label="Answer again" onClick={() => attempt("rewind", messageId, "resend")} />
      )}
      <IconButton icon="repo-forked" label="Fork from this turn" onClick={fork} />
    </div>
  );
  return (
    <div class={`row end ${outcome.status}`}>
      {outcome.error && (
        <div class="banner error" role="alert">
          <Icon name="error" />
          <p>{outcome.error}</p>
        </div>
      )}
      <Fold class="aside" head={head} tools={tools}>
        <Report turnId={turnId} />
      </Fold>
    </div>
  );
}

/** Counts from the turn's own start, which for a resumed one is before this was drawn. */
function Elapsed({ turnId }: { turnId: string }): VNode {
  const [startedAt, setStartedAt] = useState(Date.now());
  const [now, setNow] = useState(startedAt);
  useEffect(() => {
    void ask("readTurn", turnId).then(({ timing }) => setStartedAt(Date.now() - timing.totalMs), ignore);
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, [turnId]);
  return (
    <span class="elapsed" role="timer" aria-label="Time since the turn began">
      {clock(Math.max(0, now - startedAt))}
    </span>
  );
}

export function Progress({ turnId, transcript }: { turnId: string; transcript: Transcript }): VNode {
  const [retry, waitedMs] = [transcript.retry.value, transcript.waitedMs.value];
  const waiting = view.approvals.value.some((approval) => approval.turnId === turnId);
  const doing = waitedMs > 0 ? `Waiting for the model, ${duration(waitedMs)} so far` : "Working";
  return (
    <div class="row progress">
      {retry && (
        <div class="banner warning" role="status">
          <Icon name="sync~spin" />
          <p>
            Retrying in {duration(retry.waitMs)} ({retry.attempt} of {retry.maxAttempts}): {retry.cause}
          </p>
        </div>
      )}
      <Fold
        class="aside"
        head={<span class="pulse">{waiting ? "Waiting for you" : doing}</span>}
        tools={<Elapsed turnId={turnId} />}
      >
        <Report turnId={turnId} />
      </Fold>
    </div>
  );
}

function Report({ turnId }: { turnId: string }): VNode | null {
  const [report, setReport] = useState<agent.TurnReport>();
  useEffect(() => void ask("readTurn", turnId).then(setReport, ignore), [turnId]);
  if (!report) return null;
  return (
    <dl class="card report" aria-label="The settings that this turn is frozen to, and its timing">
      {facts(report).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function facts({ settings, timing, usage, ...report }: agent.TurnReport): [string, string][] {
  const { modes, sandboxModes, approvalPolicies } = view.choices.value;
  const machine = ({ environmentId, cwd, config }: agent.Selection): string =>
    [environmentId, cwd && pathOf(cwd), config?.sandboxMode && `(${choiceOf(sandboxModes, config.sandboxMode).label})`]
      .filter(Boolean)
      .join(" ");
  const spent = {
    model: timing.modelMs,
    tools: timing.toolsMs,
    "waiting for you": timing.waitingMs,
    retries: timing.retryMs,
  };
  const all = {
    Model: [settings.model, settings.provider, settings.reasoningEffort].filter(Boolean).join(" · "),
    Mode: choiceOf(modes, settings.mode).label,
    Sandbox: choiceOf(sandboxModes, settings.sandboxMode).label + (report.fullAccess ? " (full access)" : ""),
    Approvals: choiceOf(approvalPolicies, settings.approvalPolicy).label,
    Network: settings.network.enabled ? "Open" : ["Restricted", ...settings.network.allow].join(", "),
    Machines: settings.environments.map(machine).join("\n"),
    Rules: report.ruleFiles.join("\n"),
    Skills: report.skills.join(", "),
    Started: new Date(report.startedAt).toLocaleString(),
    Time: Object.entries(spent)
      .filter(([, ms]) => ms > 0)
      .map(([name, ms]) => `${name} ${duration(ms)}`)
      .join(", "),
    Steps: [count(timing.steps, "model request"), timing.retries > 0 && `${timing.retries} retried`]
      .filter(Boolean)
      .join(", "),
    Tokens: `${usage.input.toLocaleString("en")} in (${usage.cachedInput.toLocaleString("en")} cached), ${usage.output.toLocaleString("en")} out`,
    Cost: usage.costUsd ? dollars(usage.costUsd) : "",
    Trace: report.traceId,
  };
  return Object.entries(all).filter(([, value]) => value);
}
