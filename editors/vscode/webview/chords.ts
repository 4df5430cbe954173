// VS Code acts on a chord such as Ctrl+K A, but lets its second key be typed into the page as well.

import { focusComposer } from "./draft";

const modifier = navigator.userAgent.includes("Mac") ? "metaKey" : "ctrlKey";
let inChord = false;

export function swallowChords(): void {
  window.addEventListener("blur", () => (inChord = false));
  window.addEventListener(
    "keydown",
    (event) => {
      if (["Shift", "Control", "Alt", "Meta"].includes(event.key)) return;
      if (inChord) event.preventDefault();
      if (inChord && event.code === "KeyA") focusComposer(); // the next key comes before the extension's word
      inChord = !inChord && event[modifier] && !event.shiftKey && event.code === "KeyK";
    },
    { capture: true },
  );
}
