// The small parts that every card is made of.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { isDown } from "../../src/labels";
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
  /** The key that presses it, where one does. */
  shortcut?: string | undefined;
  /** If it returns a promise, the button shows that it is at work until then. */
  onClick: () => Promise<void> | void;
}

/** The second click of a double click is dropped: by then another button may lie under the pointer. */
function usePress(onClick: ButtonProps["onClick"]): [busy: boolean, press: (event: MouseEvent) => void] {
  const [busy, setBusy] = useState(false);
  const press = ({ detail }: MouseEvent): void => {
    const work = detail < 2 && !busy ? onClick() : undefined;
    if (!work) return;
    setBusy(true);
    void work.finally(() => setBusy(false));
  };
  return [busy, press];
}

export function Button({ label, icon, title, look = "quiet", shortcut, onClick }: ButtonProps): VNode {
  const [busy, press] = usePress(onClick);
  return (
    <button class={`button ${look}`} title={title} aria-busy={busy} aria-keyshortcuts={shortcut} onClick={press}>
      {icon && <Icon name={busy ? "loading~spin" : icon} />}
      <span class="clip">{label}</span>
      {shortcut && <kbd aria-hidden="true">{shortcut}</kbd>}
    </button>
  );
}

export function IconButton({ label, icon, look, onClick }: ButtonProps & { icon: string }): VNode {
  const [busy, press] = usePress(onClick);
  return (
    <button class={`icon-button ${look ?? ""}`} aria-label={label} title={label} aria-busy={busy} onClick={press}>
      <Icon name={busy ? "loading~spin" : icon} />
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

export type Standing = agent.Status | "waiting" | "disconnected";

/** Returns how an item stands, which its status alone does not say. */
export function standingOf({ id, status, command, environmentId }: agent.Item): Standing {
  if (status !== "running") return status === "completed" && command?.exitCode ? "failed" : status;
  if (view.problem.value) return "interrupted";
  if (view.approvals.value.some(({ itemId }) => itemId === id)) return "waiting";
  const down = view.environments.value.some((machine) => machine.id === environmentId && isDown(machine.status));
  return down ? "disconnected" : "running";
}

export function Mark({ standing, done = "check" }: { standing: Standing; done?: string }): VNode {
  const icons: Partial<Record<Standing, string>> = {
    running: "loading~spin",
    waiting: "bell",
    disconnected: "debug-disconnect",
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
