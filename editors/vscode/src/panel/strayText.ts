// Where stray keys are in a text that others may change too.

import { diffWordsWithSpace } from "diff";

export interface Change {
  rangeOffset: number;
  rangeLength: number;
  text: string;
}

/** A stretch of typed text, and what was there before it. */
export interface Span {
  start: number;
  end: number;
  was: string;
}

/** What the editor adds beyond the cursor by itself. */
const closers = /[)\]}"'`\s]+$/;
/** A text that takes longer to compare has been rewritten. */
const compareMs = 2000;

export class StrayText {
  /** In the order of the text. */
  spans: Span[] = [];
  /** Typed text that someone else has taken out. */
  private overwritten = "";

  constructor(private text: string) {}

  /** Notes a change that a key made. */
  type(change: Change): void {
    const [from, to] = [change.rangeOffset, change.rangeOffset + change.rangeLength];
    const touched = this.spans.filter(({ start, end }) => start <= to && from <= end);
    const [start, end] = [Math.min(from, touched[0]?.start ?? from), Math.max(to, touched.at(-1)?.end ?? to)];
    const was = touched.reduceRight(
      (text, span) => text.slice(0, span.start - start) + span.was + text.slice(span.end - start),
      this.text.slice(start, end),
    );
    this.spans = [
      ...this.spans.filter((span) => span.end < from),
      { start, end: end + growth(change), was },
      ...this.spans.filter((span) => span.start > to).map((span) => moved(span, growth(change))),
    ];
    this.text = applied(this.text, change);
  }

  /** Notes a change by someone else, which is to stay. */
  follow(change: Change): void {
    const [before, after] = [this.text, applied(this.text, change)];
    this.spans = this.spans.flatMap((span) => {
      if (span.end <= change.rangeOffset) return span;
      if (span.start >= change.rangeOffset + change.rangeLength) return moved(span, growth(change));
      const found = findAgain(span, before, after);
      if (!found) this.overwritten += before.slice(span.start, span.end);
      return found ?? [];
    });
    this.text = after;
  }

  /** Tells whether a change replaces nothing but typed text, as a completion does. */
  covers({ rangeOffset, rangeLength }: Change): boolean {
    return (
      rangeLength > 0 && this.spans.some(({ start, end }) => start <= rangeOffset && rangeOffset + rangeLength <= end)
    );
  }

  /** Returns what was typed. `cursors` are offsets, and several have each typed the same. */
  typed(cursors: number[]): string {
    const texts = this.spans.map(({ start, end }) => {
      const cursor = cursors.find((offset) => start <= offset && offset <= end) ?? end;
      return this.text.slice(start, cursor) + this.text.slice(cursor, end).replace(closers, "");
    });
    const text = cursors.length > 1 ? (texts.find(Boolean) ?? this.overwritten) : this.overwritten + texts.join("");
    return text.replaceAll("\r\n", "\n");
  }
}

function growth({ text, rangeLength }: Change): number {
  return text.length - rangeLength;
}

function applied(to: string, { rangeOffset, rangeLength, text }: Change): string {
  return to.slice(0, rangeOffset) + text + to.slice(rangeOffset + rangeLength);
}

function moved({ start, end, was }: Span, by: number): Span {
  return { start: start + by, end: end + by, was };
}

/** A file that is read again changes in one piece, from its first difference to its last. */
function findAgain(span: Span, before: string, after: string): Span | undefined {
  let [inBefore, inAfter] = [0, 0];
  for (const { value, added, removed } of diffWordsWithSpace(before, after, { timeout: compareMs }) ?? []) {
    if (!added && !removed && inBefore <= span.start && span.end <= inBefore + value.length)
      return moved(span, inAfter - inBefore);
    if (!added) inBefore += value.length;
    if (!removed) inAfter += value.length;
  }
  return undefined;
}
