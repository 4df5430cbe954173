// What the cards of an approval and of a question share.

import { useEffect, useState } from "preact/hooks";
import type * as agent from "../../src/protocol/generated";

export interface CardProps {
  approval: agent.Approval;
  /** A closed card keeps its note and its ticks. */
  open: boolean;
  /** Digits answer only if the user went to the card for that. After a click, they belong to a message. */
  byNumber: boolean;
  onAnswer: (stayOnCards: boolean) => void;
}

/** A key that comes sooner after a card than this was meant for the one before. */
const readingMs = 400;

export function useTakesKeys(open: boolean): boolean {
  const [takesKeys, setTakesKeys] = useState(false);
  useEffect(() => {
    setTakesKeys(false);
    const timer = setTimeout(() => setTakesKeys(open), readingMs);
    return () => clearTimeout(timer);
  }, [open]);
  return takesKeys;
}
