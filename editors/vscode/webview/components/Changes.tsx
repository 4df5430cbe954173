// A changed file, as applied or as proposed.

import type { ComponentChildren, VNode } from "preact";
import { isMove, notesOn } from "../../src/labels";
import type * as agent from "../../src/protocol/generated";
import { withVisibleControls } from "../../src/text";
import { Fold, Icon, IconButton, Machine } from "./basics";

/** A longer hunk is cut. The diff editor shows all. */
const hunkLines = 400;

interface ChangeProps {
  change: agent.FileChange;
  /** With more changed lines than this, it starts folded. */
  openUpTo: number;
  mark?: VNode;
  onOpen?: (() => Promise<void>) | undefined;
  /** Returns what stands above a hunk. */
  hunkHead?: ((hunk: agent.Hunk, name: string) => ComponentChildren) | undefined;
}

export function Change({ change, openUpTo, mark, onOpen, hunkHead }: ChangeProps): VNode {
  const { path, added, removed, hunks } = change;
  const notes = notesOn(change);
  const head = (
    <>
      {mark ?? <Icon name="file" />}
      <span class="path" title={path}>
        {path} {notes && <span class="faint">{notes}</span>}
      </span>
      {!change.binary && <Counts added={added} removed={removed} />}
      {mark && <Machine id={change.environmentId} />}
    </>
  );
  const tools = onOpen && <IconButton icon="diff-single" label={`Open the diff of ${path}`} onClick={onOpen} />;
  return (
    <Fold class="change" head={head} tools={tools} startOpen={added + removed <= openUpTo}>
      {hunks.map((hunk) => (
        <div key={hunk.id} class="hunk">
          {hunkHead?.(hunk, isMove(change, hunk) ? "The move" : `Change at line ${hunk.newStart}`)}
          {hunk.oldLines + hunk.newLines > 0 && <Diff text={hunk.diff} />}
        </div>
      ))}
    </Fold>
  );
}

export function Counts({ added, removed }: { added: number; removed: number }): VNode {
  return (
    <span class="counts">
      <span class="added">+{added}</span> <span class="removed">−{removed}</span>
    </span>
  );
}

function Diff({ text }: { text: string }): VNode {
  const lines = text.replace(/\n$/, "").split("\n").slice(1);
  const kinds: Record<string, string> = { "+": "insertion", "-": "deletion" };
  return (
    <pre class="diff">
      {lines.slice(0, hunkLines).map((line, index) => (
        <div key={index} class={kinds[line.charAt(0)]}>
          {withVisibleControls(line)}
        </div>
      ))}
      {lines.length > hunkLines && (
        <div class="faint"> … {lines.length - hunkLines} more lines are in the diff editor</div>
      )}
    </pre>
  );
}
