// The thread's settings at a glance. Each opens its picker.

import type { VNode } from "preact";
import { choiceOf, contextPercent, count, dollars, iconOf, statusIcons } from "../../src/labels";
import type { PanelCommand } from "../../src/panel/messages";
import type * as agent from "../../src/protocol/generated";
import { act } from "../host";
import { transcript, view } from "../state";
import { Icon } from "./basics";

interface PillProps {
  name: string;
  value: string;
  icon?: string;
  detail?: string;
  command: PanelCommand;
  /** The settings that it stands for, any of which may be pending. */
  settings?: (keyof agent.Settings)[];
  alarm?: boolean;
}

function Pill({ name, value, icon, detail, command, settings = [], alarm }: PillProps): VNode {
  const pending = settings.some((setting) => view.thread.value?.pending.includes(setting));
  const label = [`${name}: ${value}`, detail, pending && "from the next turn"].filter(Boolean).join(", ");
  return (
    <button
      class={`button quiet ${command}${pending ? " pending" : ""}${alarm ? " warning" : ""}`}
      aria-label={label}
      title={label}
      onClick={() => act("run", command)}
    >
      {icon && <Icon name={icon} />}
      <span class="clip">{value}</span>
    </button>
  );
}

export function ModelPills(): VNode {
  const settings = view.thread.value?.settings;
  return (
    <div class="pills">
      {settings && (
        <>
          <Pill
            name="Mode"
            value={choiceOf(view.choices.value.modes, settings.mode).label}
            icon={iconOf(settings.mode)}
            command="pickMode"
            settings={["mode"]}
          />
          <Pill
            name="Model"
            value={settings.model || "none"}
            icon="sparkle"
            command="pickModel"
            settings={["model", "provider"]}
          />
          <Pill
            name="Effort"
            value={settings.reasoningEffort ?? "auto"}
            icon="dashboard"
            command="pickEffort"
            settings={["reasoningEffort"]}
          />
        </>
      )}
    </div>
  );
}

export function PlacePills({ thread }: { thread: agent.State }): VNode {
  const { environments, sandboxMode, approvalPolicy } = thread.settings;
  const { sandboxModes, approvalPolicies } = view.choices.value;
  const sandbox = choiceOf(sandboxModes, sandboxMode);
  const ids = environments.map(({ environmentId }) => environmentId);
  const unready = view.environments.value.filter(({ id, status }) => ids.includes(id) && status !== "ready");
  const running = transcript.value?.runningCommands.value.size ?? 0;
  return (
    <div class="pills place">
      <Pill
        name="Environments"
        value={ids.join(" + ") || "none"}
        icon={unready[0] ? statusIcons[unready[0].status] : "server-environment"}
        detail={unready.map(({ id, status }) => `${id} ${status}`).join(", ")}
        alarm={unready.some(({ status }) => status !== "starting")}
        command="pickEnvironments"
        settings={["environments"]}
      />
      <Pill
        name="Permissions"
        value={thread.fullAccess ? "Full access" : sandbox.label}
        icon={iconOf(sandboxMode)}
        detail={choiceOf(approvalPolicies, approvalPolicy).label}
        alarm={thread.fullAccess || sandbox.dangerous === true}
        command="pickPermissions"
        settings={["sandboxMode", "approvalPolicy", "network"]}
      />
      {Boolean(thread.settings.outputSchema) && (
        <Pill name="Output schema" value="JSON" icon="json" command="pickSchema" settings={["outputSchema"]} />
      )}
      {running > 0 && <Pill name="Running commands" value={String(running)} icon="terminal" command="listCommands" />}
      {thread.contextTokens > 0 && <ContextUse thread={thread} />}
      {thread.costUsd && (
        <span class="cost" title="What this thread has cost">
          {dollars(thread.costUsd)}
        </span>
      )}
    </div>
  );
}

function ContextUse({ thread }: { thread: agent.State }): VNode {
  const percent = contextPercent(thread);
  const detail = `${thread.contextTokens.toLocaleString("en")} of ${count(thread.contextWindow, "token")}`;
  return (
    <span
      class="context"
      role="meter"
      aria-label="Context used"
      aria-valuenow={percent}
      aria-valuetext={detail}
      title={`Context: ${detail}. /compact frees it`}
    >
      <span class={percent >= 80 ? "ring full" : "ring"} style={{ "--used": `${percent}%` }} />
      {percent}%
    </span>
  );
}
