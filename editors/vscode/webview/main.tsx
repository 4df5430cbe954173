import { render, type VNode } from "preact";
import type { ToPanel } from "../src/panel/messages";
import { swallowChords } from "./chords";
import { Approvals } from "./components/Approvals";
import { Background, Parent } from "./components/Background";
import { Banners } from "./components/Banners";
import { Icon } from "./components/basics";
import { Composer } from "./components/Composer";
import { Conversation } from "./components/Conversation";
import { PlacePills } from "./components/Pills";
import { Undecided } from "./components/Undecided";
import { Welcome } from "./components/Welcome";
import { takeFocusFrom } from "./draft";
import { act } from "./host";
import { handleKeys } from "./keys";
import { announcement, receive, transcript, view } from "./state";
import "./styles/index.css";

function Stage(): VNode {
  const [shown, thread] = [transcript.value, view.thread.value];
  if (shown?.rows.value.length) return <Conversation key={shown.threadId} transcript={shown} />;
  if (thread) return <Welcome thread={thread} />;
  return (
    <div class="starting" role="status">
      {!view.problem.value && (
        <>
          <Icon name="loading~spin" /> Starting
        </>
      )}
    </div>
  );
}

function App(): VNode {
  const thread = view.thread.value;
  return (
    <main data-thread={transcript.value?.threadId}>
      <Background />
      <Parent />
      <Stage />
      <div class="dock">
        <Approvals />
        <Banners />
        <Undecided />
        <Composer />
        {thread && <PlacePills thread={thread} />}
      </div>
      <div class="unseen" aria-live="polite">
        {announcement}
      </div>
    </main>
  );
}

window.addEventListener("message", (event: MessageEvent<ToPanel[]>) => receive(event.data));
window.addEventListener("message", ({ source }) => takeFocusFrom(source as Window), { once: true });
window.addEventListener("focus", () => act("focusChanged", true));
window.addEventListener("blur", () => act("focusChanged", false));
swallowChords();
handleKeys();
render(<App />, document.body);
act("ready");
act("focusChanged", document.hasFocus());
