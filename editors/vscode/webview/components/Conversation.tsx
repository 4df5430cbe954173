// The scrolling transcript. It draws only its latest rows until the user asks for more.

import { useSignal } from "@preact/signals";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { focusComposer } from "../draft";
import { act, ask, ignore } from "../host";
import { view } from "../state";
import type { Transcript } from "../transcript";
import { Button, IconButton } from "./basics";
import { Item, Words } from "./Items";
import { Progress, TurnEnd } from "./TurnEnd";

const pageRows = 100;

function withdraw(itemId: string): void {
  act("withdraw", itemId);
  focusComposer();
}

export function Conversation({ transcript }: { transcript: Transcript }): VNode {
  const scroller = useRef<HTMLDivElement>(null);
  const lastTop = useRef(0);
  /** The first row drawn while the user reads further up; null while following the end. */
  const heldFrom = useSignal<number | null>(null);

  const rows = transcript.rows.value;
  const from = heldFrom.value ?? Math.max(0, rows.length - pageRows);
  const activeTurnId = view.thread.value?.activeTurnId;

  const follow = (): void => {
    heldFrom.value = null;
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
    lastTop.current = scroller.current?.scrollTop ?? 0;
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => heldFrom.peek() === null && follow());
    for (const box of [scroller.current, scroller.current?.firstElementChild]) if (box) observer.observe(box);
    return () => observer.disconnect();
  }, []);
  const last = rows.at(-1);
  const latest = rows.findLast((row) => row.kind === "end" || row.item.peek().type !== "undo");
  useLayoutEffect(() => {
    // A row that leaves the top scrolls the view up, which must not pass for the user's doing.
    if (heldFrom.peek() === null || (last?.kind === "item" && last.item.peek().type === "userMessage")) follow();
  }, [last]);

  const onScroll = ({ currentTarget }: Event): void => {
    const { scrollTop, scrollHeight, clientHeight } = currentTarget as HTMLElement;
    if (scrollHeight - scrollTop - clientHeight < 8) heldFrom.value = null;
    else if (scrollTop < lastTop.current) heldFrom.value = from;
    lastTop.current = scrollTop;
  };
  const showEarlier = async (): Promise<void> => {
    const first = rows[from];
    if (!first) return;
    if (from === 0) {
      const page = await ask("readEarlier", first.turnId);
      if (transcript.rows.peek()[0] === first) transcript.prepend(page);
    }
    heldFrom.value = Math.max(0, transcript.rows.peek().indexOf(first) - pageRows);
  };

  return (
    <div class="conversation">
      <div
        class="scroller"
        ref={scroller}
        onScroll={onScroll}
        tabIndex={0}
        role="log"
        aria-live="off"
        aria-label="Conversation"
      >
        <div class="rows">
          {(from > 0 || transcript.more.value) && (
            <div class="earlier">
              <Button icon="fold-up" label="Show earlier" onClick={() => void showEarlier().catch(ignore)} />
            </div>
          )}
          {rows
            .slice(from)
            .map((row) =>
              row.kind === "item" ? (
                <Item key={row.key} row={row} />
              ) : (
                <TurnEnd key={row.key} row={row} latest={row === latest && !activeTurnId} />
              ),
            )}
          {view.waiting.value.map(({ itemId, text }) => (
            <div key={itemId} class="row userMessage">
              <div class="bubble waiting">
                <Words text={text} />
                <div class="strip">
                  <span class="faint">{view.thread.value ? "Joins at the next step" : "Not sent"}</span>
                  <IconButton icon="close" label="Take this message back" onClick={() => withdraw(itemId)} />
                </div>
              </div>
            </div>
          ))}
          {activeTurnId && <Progress key={`progress ${activeTurnId}`} turnId={activeTurnId} transcript={transcript} />}
        </div>
      </div>
      {heldFrom.value !== null && (
        <IconButton icon="arrow-down" label="Jump to the latest" look="secondary" onClick={follow} />
      )}
    </div>
  );
}
