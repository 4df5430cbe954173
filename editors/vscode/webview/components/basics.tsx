// The small parts that every card is made of.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type * as agent from "../../src/protocol/generated";
import { view } from "../state";

export function Icon({ name }: { name: string }): VNode {
  const [glyph = "", spin] = name.split("~");
  return <span class={`codicon codicon-${glyph}${spin ? " spin" : ""}`} aria-hidden="true" />;
}

interface ButtonProps {
  label: string;
  icon?: string;
  title?: string | undefined;
  look?: "primary" | "secondary" | "quiet";
  onClick: () => void;
}

/** The second click of a double click is dropped: by then another button may lie under the pointer. */
function once(onClick: () => void): (event: MouseEvent) => void {
  return (event) => event.detail < 2 && onClick();
}

export function Button({ label, icon, title, look = "quiet", onClick }: ButtonProps): VNode {
  return (
    <button class={`button ${look}`} title={title} onClick={once(onClick)}>
      {icon && <Icon name={icon} />}
      <span class="clip">{label}</span>
    </button>
  );
}

export function IconButton({ label, icon, look, onClick }: ButtonProps & { icon: string }): VNode {
  return (
    <button class={`icon-button ${look ?? ""}`} aria-label={label} title={label} onClick={once(onClick)}>
      <Icon name={icon} />
    </button>
  );
}

/** Names a machine. Each remote one has a colour of its own. */
export function Machine({ id }: { id: string | undefined }): VNode | null {
  if (!id) return null;
  const remotes = view.environments.value.filter((known) => known.id !== "local");
  const colour =
    id === "local"
      ? "local"
      : `remote-${
          Math.max(
            remotes.findIndex((known) => known.id === id),
            0,
          ) % 4
        }`;
  return (
    <span class={`machine ${colour}`} title={`On ${id}`}>
      <Icon name={id === "local" ? "device-desktop" : "remote"} />
      <span class="clip">{id}</span>
    </span>
  );
}

export type Standing = agent.Status | "waiting";

/** Returns how an item stands, which its status alone does not say. */
export function standingOf({ id, status, command }: agent.Item): Standing {
  if (status !== "running") return status === "completed" && command?.exitCode ? "failed" : status;
  if (view.problem.value) return "interrupted";
  return view.approvals.value.some(({ itemId }) => itemId === id) ? "waiting" : "running";
}

export function Mark({ standing, done = "check" }: { standing: Standing; done?: string }): VNode {
  const icons: Partial<Record<Standing, string>> = {
    running: "loading~spin",
    waiting: "bell",
    completed: done,
    failed: "error",
  };
  return (
    <span class={`mark ${standing}`} role="img" aria-label={standing}>
      <Icon name={icons[standing] ?? "circle-slash"} />
    </span>
  );
}

interface FoldProps {
  class: string;
  head: ComponentChildren;
  /** Controls beside the head. */
  tools?: ComponentChildren;
  startOpen?: boolean;
  children: ComponentChildren;
}

/** A disclosure, whose body costs nothing while it is closed. */
export function Fold({ head, tools, startOpen = false, children, ...props }: FoldProps): VNode {
  const [toggled, setToggled] = useState<boolean>();
  const open = toggled ?? startOpen;
  return (
    <div class={`fold ${props.class}`}>
      <div class="fold-bar">
        <button class="fold-head" aria-expanded={open} onClick={() => setToggled(!open)}>
          {head}
          <Icon name={open ? "chevron-down" : "chevron-right"} />
        </button>
        {tools}
      </div>
      {open && children}
    </div>
  );
}

export function Output({ text, label }: { text: string; label: string }): VNode {
  return (
    <div class="output" tabIndex={0} role="group" aria-label={label}>
      <pre>{text}</pre>
    </div>
  );
}
