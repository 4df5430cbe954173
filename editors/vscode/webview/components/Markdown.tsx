import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { FileTarget } from "../../src/panel/messages";
import { act } from "../host";
import { StreamedMarkdown } from "../markdown";
import { transcript } from "../state";

export function Markdown({ text = "", streaming }: { text: string | undefined; streaming: boolean }): VNode {
  const stream = useMemo(() => new StreamedMarkdown(), []);
  const blocks = useMemo(() => (streaming ? stream.render(text) : stream.finish(text)), [text, streaming]);
  return (
    <div class="markdown" onClick={follow}>
      {blocks.map((html, index) => (
        <div key={index} dangerouslySetInnerHTML={{ __html: html }} />
      ))}
    </div>
  );
}

/** Handles file links and copy buttons. VS Code itself opens web links, and asks first. */
function follow(event: MouseEvent): void {
  const control = (event.target as Element).closest<HTMLElement>("[data-file], .code button");
  if (!control) return;
  event.preventDefault();
  event.stopPropagation();
  if (control.dataset.file) {
    const file = JSON.parse(control.dataset.file) as FileTarget;
    const environmentId = transcript.peek()?.machineOf(file.path);
    act("openFile", { ...(environmentId && { environmentId }), ...file });
  } else {
    act("copy", control.closest(".code")?.querySelector("pre")?.textContent ?? "");
    control.classList.replace("codicon-copy", "codicon-check");
    control.onblur = () => control.classList.replace("codicon-check", "codicon-copy");
  }
}
