// One file of a review, with Keep and Revert for each change.

import hljs from "highlight.js/lib/common";
import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import type { MachineFile } from "../../src/panel/messages";
import type * as agent from "../../src/protocol/generated";
import type { FromReview, Line, OutlinedFile, OutlinedHunk } from "../../src/review/outline";
import { withVisibleControls } from "../../src/text";
import { Button, Fold, Icon, IconButton, Machine } from "../components/basics";
import { Counts } from "../components/Changes";
import { api } from "../host";

/** A longer line stays plain, since highlighting blocks the page. */
const highlightLimit = 500;

export function send(message: FromReview): void {
  api.postMessage(message);
}

export function isUndecided({ hunks }: OutlinedFile): boolean {
  return hunks.some(({ state }) => !state);
}

export function File({ file: outlined, startOpen }: { file: OutlinedFile; startOpen: boolean }): VNode {
  const { environmentId, uri, path, notes, added, removed, hunks } = outlined;
  const file = { environmentId, uri };
  const name = withVisibleControls(path);
  const resolve = (state: agent.HunkState) => (): void => send({ type: "resolveAll", state, file });
  const head = (
    <>
      <Icon name="file" />
      <span class="path">
        {name} <span class="faint">{withVisibleControls(notes)}</span>
      </span>
      <Counts added={added} removed={removed} />
      <Machine id={environmentId} />
    </>
  );
  const tools = (
    <>
      <IconButton icon="diff-single" label={`Open the diff of ${name}`} onClick={() => send({ type: "open", file })} />
      {isUndecided(outlined) && (
        <>
          <IconButton icon="check" label={`Keep ${name}`} onClick={resolve("kept")} />
          <IconButton icon="discard" label={`Revert ${name}`} onClick={resolve("reverted")} />
        </>
      )}
    </>
  );
  const extension = path.split(/[./]/).at(-1) ?? "";
  const language = hljs.getLanguage(extension) && extension;
  return (
    <section
      class={isUndecided(outlined) ? "file card open" : "file card"}
      aria-label={`${name} on ${environmentId}`}
      tabIndex={-1}
    >
      <Fold class="change" head={head} tools={tools} startOpen={startOpen}>
        {hunks.map((hunk) => (
          <Hunk key={hunk.id} hunk={hunk} file={file} language={language} />
        ))}
      </Fold>
    </section>
  );
}

function Hunk({
  hunk,
  file,
  language,
}: {
  hunk: OutlinedHunk;
  file: MachineFile;
  language: string | undefined;
}): VNode {
  const { id, name, state, edited, newStart, lines, cut } = hunk;
  const box = useRef<HTMLDivElement>(null);
  const resolve = (verdict: agent.HunkState) => (): void => {
    box.current?.focus({ preventScroll: true }); // the button is about to go
    send({ type: "resolveHunk", state: verdict, id });
  };
  const standing = [state, edited && state !== "reverted" && "edited since"].filter(Boolean).join(", ");
  const open = (line = newStart): void => send({ type: "open", file, line });
  return (
    <div class={`hunk ${state ?? "open"}`} ref={box} data-id={id} tabIndex={-1}>
      <div class="hunk-head">
        <Button icon="go-to-file" label={name} title="Edit the file here" onClick={() => open()} />
        <span class="faint">{standing}</span>
        <div class="verdicts">
          {/* Keep comes first, so that no button takes its place under the pointer. */}
          {!state && <Button icon="check" label="Keep" onClick={resolve("kept")} />}
          {state !== "reverted" && !edited && <Button icon="discard" label="Revert" onClick={resolve("reverted")} />}
          {state === "reverted" && <Button icon="redo" label="Reapply" onClick={resolve("kept")} />}
        </div>
      </div>
      {lines.length > 0 && (
        <pre class="diff">
          {lines.map((line, index) => (
            <Row key={index} line={line} language={language} onOpen={open} />
          ))}
        </pre>
      )}
      {cut > 0 && <p class="remark faint">… {cut} more lines are in the diff editor</p>}
    </div>
  );
}

interface RowProps {
  line: Line;
  language: string | undefined;
  onOpen: (line: number | undefined) => void;
}

function Row({ line: { kind, number, text }, language, onOpen }: RowProps): VNode {
  const code = useMemo(() => {
    const visible = withVisibleControls(text);
    if (!language || text.length > highlightLimit) return <code>{visible}</code>;
    // highlight.js escapes the text that it is given.
    return <code dangerouslySetInnerHTML={{ __html: hljs.highlight(visible, { language }).value }} />;
  }, [text, language]);
  return (
    <div class={kind} onDblClick={() => onOpen(number)}>
      <span class="gutter">
        {number} {{ insertion: "+", deletion: "−", context: " " }[kind]}
      </span>
      {code}
    </div>
  );
}
