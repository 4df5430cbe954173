// The files that the agent has changed and the user has yet to keep or revert.

import type { VNode } from "preact";
import { count } from "../../src/labels";
import type { ChangedFile } from "../../src/panel/messages";
import { attempt } from "../host";
import { view } from "../state";
import { Fold, Icon, IconButton, Machine } from "./basics";
import { Counts } from "./Changes";

/** How many the list names. The review has all. */
const listed = 50;

export function Undecided(): VNode | null {
  const files = view.undecided.value;
  if (files.length === 0) return null;
  const sum = (part: "added" | "removed"): number => files.reduce((total, file) => total + file[part], 0);
  const head = (
    <>
      <span class="clip">{count(files.length, "file")} changed</span>
      <Counts added={sum("added")} removed={sum("removed")} />
    </>
  );
  const tools = (
    <>
      <IconButton icon="diff-multiple" label="Review these changes" onClick={() => attempt("run", "reviewUndecided")} />
      {!view.thread.value?.activeTurnId && (
        <>
          <IconButton icon="discard" label="Revert all" onClick={() => attempt("resolve", "reverted")} />
          <IconButton icon="check-all" label="Keep all" onClick={() => attempt("resolve", "kept")} />
        </>
      )}
    </>
  );
  return (
    <section class="undecided" aria-label="Changes to keep or revert">
      <Fold class="aside" head={head} tools={tools}>
        <ul>
          {files.slice(0, listed).map((file) => (
            <File key={`${file.environmentId} ${file.uri}`} file={file} />
          ))}
        </ul>
      </Fold>
    </section>
  );
}

function File({ file: { environmentId, uri, path, added, removed } }: { file: ChangedFile }): VNode {
  const file = { environmentId, uri };
  return (
    <li class="strip">
      <button title={path} onClick={() => void attempt("openChanged", file)}>
        <Icon name="file" />
        <span class="clip">{path}</span>
        <Counts added={added} removed={removed} />
        {environmentId !== "local" && <Machine id={environmentId} />}
      </button>
      <IconButton icon="discard" label={`Revert ${path}`} onClick={() => attempt("resolve", "reverted", file)} />
      <IconButton icon="check" label={`Keep ${path}`} onClick={() => attempt("resolve", "kept", file)} />
    </li>
  );
}
