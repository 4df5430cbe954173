// The keys that work wherever in the panel the focus is, even on a button that has just gone.

import { focusComposer } from "./draft";
import { act } from "./host";
import { view } from "./state";

export function handleKeys(): void {
  window.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.isComposing) return;
    const target = event.target as Element;
    if (event.key === "Escape" && view.thread.peek()?.activeTurnId) {
      event.preventDefault();
      act("run", "stop");
    } else if (
      /^\S$/u.test(event.key) &&
      !event.ctrlKey &&
      !event.metaKey &&
      !target.closest('[type="text"], textarea')
    ) {
      focusComposer(); // in time to get this key
    }
  });
}
