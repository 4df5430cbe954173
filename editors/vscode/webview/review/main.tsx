// The page that shows all the files of a review.

import { signal } from "@preact/signals";
import { render, type VNode } from "preact";
import type { Outline, ToReview } from "../../src/review/outline";
import { swallowChords } from "../chords";
import { Button } from "../components/basics";
import { Counts } from "../components/Changes";
import { api } from "../host";
import { view } from "../state";
import { File, isUndecided, send } from "./File";
import "../styles/review.css";

/** Further files start folded, so that a large review opens at once. */
const openFiles = 100;

const outline = signal<Outline | undefined>(undefined);

function Review(): VNode | null {
  if (!outline.value) return null;
  const { scope, summary, remarks, files } = outline.value;
  const sum = (part: "added" | "removed"): number => files.reduce((total, file) => total + file[part], 0);
  return (
    <main key={JSON.stringify(scope)}>
      <header>
        <h1>{summary ? `${summary} changed` : "The changes cannot be read"}</h1>
        {summary && <Counts added={sum("added")} removed={sum("removed")} />}
        {files.some(isUndecided) && (
          <div class="verdicts">
            <Button icon="arrow-down" label="Next file" onClick={() => goToNext("file")} />
            <Button
              look="secondary"
              label="Revert all"
              onClick={() => send({ type: "resolveAll", state: "reverted" })}
            />
            <Button look="primary" label="Keep all" onClick={() => send({ type: "resolveAll", state: "kept" })} />
          </div>
        )}
      </header>
      <div class="files" tabIndex={0}>
        {remarks.map((remark) => (
          <p key={remark} class="remark">
            {remark}
          </p>
        ))}
        {files.map((file, index) => (
          <File key={`${file.environmentId} ${file.uri}`} file={file} startOpen={index < openFiles} />
        ))}
      </div>
    </main>
  );
}

/** Where the user last was. A click on Next file takes the focus from there. */
let place: Element | undefined;

/** Goes to the next undecided change or file, and after the last to the first. */
function goToNext(unit: "change" | "file"): void {
  const all = [...document.querySelectorAll<HTMLElement>(unit === "file" ? ".file.open" : ".hunk.open")];
  const from = place?.isConnected ? place : undefined;
  const follows = (one: Element): boolean =>
    from !== undefined && (from.compareDocumentPosition(one) & Node.DOCUMENT_POSITION_FOLLOWING) !== 0;
  const next = all.find(follows) ?? all[0];
  place = next;
  next?.scrollIntoView({ block: "start" });
  next?.focus({ preventScroll: true });
}

window.addEventListener("focusin", ({ target }) => {
  place = (target as Element).closest(".hunk, .file") ?? place;
});
swallowChords();
// Words are meant for the composer. A space scrolls or presses a button, unless it follows them.
let typing = false;
window.addEventListener("blur", () => (typing = false));
window.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || !(typing ? /^.$/u : /^\S$/u).test(event.key)) return;
  event.preventDefault();
  typing = true;
  send({ type: "typed", key: event.key });
});
window.addEventListener("message", ({ data }: MessageEvent<ToReview>) => {
  if (data.type === "next") return goToNext(data.unit);
  if (data.type === "resolve") {
    const id = document.activeElement?.closest<HTMLElement>(".hunk")?.dataset.id;
    return id ? send({ type: "resolveHunk", state: data.state, id: Number(id) }) : goToNext("change");
  }
  api.setState(data.outline.scope); // for a window that is reloaded
  view.environments.value = data.outline.environments;
  outline.value = data.outline;
});
render(<Review />, document.body);
send({ type: "ready" });
