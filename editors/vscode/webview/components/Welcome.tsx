// An empty thread: where the agent can work, what to try, and what was done before.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { activityOf, age, statusIcons } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { draft, focusComposer, setDraft } from "../draft";
import { act, ask, ignore } from "../host";
import { view } from "../state";
import { showThread } from "./Background";
import { Button, Icon, Machine } from "./basics";

export function Welcome({ thread }: { thread: agent.State }): VNode {
  const [recent, setRecent] = useState<agent.Summary[]>([]);
  useEffect(() => void ask("recentThreads").then(setRecent, ignore), [thread.threadId]);

  const earlier = recent.filter(({ threadId, title }) => title && threadId !== thread.threadId);
  const selected = thread.settings.environments.map(({ environmentId }) => environmentId);
  const remote = selected.find((id) => id !== "local");
  const ideas = [
    { icon: "map", text: "Explain how this project is laid out" },
    { icon: "beaker", text: `Run the tests${remote ? ` on ${remote}` : ""} and fix what fails` },
    { icon: "git-compare", text: "Review my uncommitted changes" },
  ];
  const propose = (text: string): void => {
    setDraft(draft.peek() ? `${draft.peek()}\n${text}` : text);
    focusComposer();
  };

  return (
    <div class="welcome">
      <header>
        <span class="logo" />
        <h1>What shall we work on?</h1>
        <p class="faint">One conversation, on all your machines.</p>
      </header>
      {!view.needsModel.value && (
        <section aria-label="Ideas">
          {ideas.map(({ icon, text }) => (
            <button key={text} class="entry idea" onClick={() => propose(text)}>
              <Icon name={icon} />
              <span>{text}</span>
            </button>
          ))}
        </section>
      )}
      <section aria-label="Machines">
        <header>
          <h2>Machines</h2>
          <span>
            <Button label="Add" title="Add a machine" onClick={() => act("run", "addMachine")} />
            <Button
              label="Browse"
              title="Show their files, ports and jobs"
              onClick={() => act("run", "showMachines")}
            />
          </span>
        </header>
        {view.environments.value.map(({ id, status, error }) => (
          <button key={id} class="entry" title={error} onClick={() => act("run", "pickEnvironments")}>
            <Machine id={id} />
            <span class="clip faint">
              {error ?? (id === selected[0] ? "primary" : !selected.includes(id) && "not selected")}
            </span>
            <span class={`status ${status}`}>
              <Icon name={statusIcons[status]} /> {status}
            </span>
          </button>
        ))}
      </section>
      {earlier.length > 0 && (
        <section aria-label="Recent threads">
          <header>
            <h2>Recent</h2>
            <Button label="All threads" onClick={() => act("run", "history")} />
          </header>
          {earlier.map((one) => (
            <button key={one.threadId} class="entry" onClick={() => showThread(one.threadId)}>
              <span class="clip">{one.title}</span>
              <span class="status">{activityOf(one) || age(one.updatedAt)}</span>
            </button>
          ))}
        </section>
      )}
    </div>
  );
}
