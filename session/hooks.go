package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/hook"
	"agent-sidecar/session/model"
	"agent-sidecar/session/trust"
	"agent-sidecar/session/worktree"
)

// maxContinuations is how often in a turn Stop hooks may send the model back to work.
const maxContinuations = 8

// turnHooks is what a turn has heard from its hooks. Which hooks there are is frozen in its settings.Version.
type turnHooks struct {
	calls sync.Map // of *hookedCall, by the id of its item
	// asked holds the digests that the user has been asked to trust, and announced the machines whose repository has been taken in.
	asked, announced warnOnce
	// worktrees is the one that the turn works in on this machine, if any, and then those that it was made from.
	worktrees func() []*worktree.Worktree
	halt      atomic.Pointer[error]

	// Only the turn's loop uses these.
	continuations int
	unheard       error // why the latest message was kept from the model, or errHandled
}

// errHandled stands for a message that the sidecar has answered itself.
var errHandled = errors.New("handled")

// halted returns why a hook has ended the turn, if one has. That ends its subagents too, and theirs end it.
func (t *turnContext) halted() error {
	if err := t.top().hooks.halt.Load(); err != nil {
		return *err
	}
	return nil
}

// A boundHook is a hook with where it is from.
type boundHook struct {
	hook.Hook
	folder *trust.Folder // nil if it is the user's own
}

// An occasion is one event, as its hooks are told of it.
type occasion struct {
	event         hook.Event
	environmentID string // the machine that it concerns
	subject       string // what matchers are tried on, if there is no call
	call          *hook.Call
	input         map[string]any
}

// A hookOutcome is what all the hooks of an occasion have said.
type hookOutcome struct {
	decision hook.Decision // the strictest
	reason   string
	context  []string
	// rewritten, unless empty, holds the call's arguments as the hook at index rewriter wants them.
	rewritten string
	rewriter  int
}

func (o hookOutcome) blocks() bool { return o.decision >= hook.Block }

// because ends a sentence with the hooks' reason.
func (o hookOutcome) because(what string) string { return strings.TrimSuffix(what+": "+o.reason, ": ") }

// forModel returns the context that the hooks have added, and any further texts.
func (o hookOutcome) forModel(event hook.Event, more ...string) string {
	texts := slices.DeleteFunc(slices.Concat(o.context, more), func(text string) bool { return text == "" })
	if len(texts) == 0 {
		return ""
	}
	return history.Element("hook", strings.Join(texts, "\n\n"), "event", string(event))
}

// hooksFor returns the user's hooks for an event, and then those of the repository on the machine that it concerns.
func (st *stepContext) hooksFor(ctx context.Context, event hook.Event, environmentID string) (hooks []boundHook, _ error) {
	add := func(declared []hook.Hook, folder *trust.Folder) {
		for _, h := range declared {
			// A project that serves both peers declares a hook twice.
			if h.Event == event && !slices.ContainsFunc(hooks, func(other boundHook) bool { return other.folder == folder && other.Describe() == h.Describe() }) {
				hooks = append(hooks, boundHook{h, folder})
			}
		}
	}
	add(st.turn.Config.Hooks, nil)
	folders, err := st.on(ctx, environmentID).trustedFolders(ctx, environmentID)
	for _, f := range folders {
		add(f.Hooks, f)
	}
	return hooks, err
}

// on returns the step in which hooks reach a machine. Binding a subagent to one machine
// must not shake off the hooks of the others, so for those it is a step of its parent's.
func (st *stepContext) on(ctx context.Context, environmentID string) *stepContext {
	if _, err := st.environment(environmentID); err != nil && st.turn.session.IsSubagent() {
		return st.turn.top().captureEnvironments(ctx)
	}
	return st
}

// runHooks runs them side by side.
func (st *stepContext) runHooks(ctx context.Context, hooks []boundHook, o occasion) (all hookOutcome) {
	outcomes := make([]hookOutcome, len(hooks))
	var running sync.WaitGroup
	for i, h := range hooks {
		running.Go(func() { outcomes[i] = st.consult(ctx, h, o) })
	}
	running.Wait()
	for i, one := range outcomes {
		all.merge(one)
		if all.rewritten == "" {
			all.rewritten, all.rewriter = one.rewritten, i
		}
	}
	if all.decision == hook.Halt && o.event != hook.Stop && o.event != hook.SubagentStop {
		st.turn.top().hooks.halt.CompareAndSwap(nil, new(errors.New(all.because("a hook stopped the turn"))))
	}
	return all
}

func (o *hookOutcome) merge(other hookOutcome) {
	o.context = append(o.context, other.context...)
	switch {
	case other.decision > o.decision:
		o.decision, o.reason = other.decision, other.reason
	case other.decision == o.decision:
		o.reason = strings.TrimSpace(o.reason + "\n" + other.reason)
	}
}

// fire runs the hooks of an event that concerns the whole thread, and so its primary machine. The
// user's own run even if the repository's cannot, which is the error.
func (st *stepContext) fire(ctx context.Context, event hook.Event, subject string, input map[string]any) (hookOutcome, error) {
	primary, _ := st.turn.top().PrimaryID() // a thread may have none
	hooks, err := st.hooksFor(ctx, event, primary)
	if len(hooks) == 0 {
		return hookOutcome{}, err
	}
	own, _ := st.turn.PrimaryID() // that of a subagent may be another
	return st.runHooks(ctx, hooks, occasion{event: event, environmentID: own, subject: subject, input: input}), err
}

func (t *turnContext) remember(text string) {
	if text != "" {
		t.appendHistory(&model.Entry{Kind: model.Context, Text: text})
	}
}

// screen reports whether a message is for the model: it is not /trust, and no hook blocks it.
// A blocked one is not shown, so it is not stored, and clients give it back to the user.
func (st *stepContext) screen(ctx context.Context, prompt Prompt) bool {
	t, words := st.turn, wordsOf(prompt.Input)
	if isTrustCommand(words) && !prompt.verbatim {
		t.show(thread.Item{ID: prompt.ItemID, Type: thread.UserMessage, Text: words, Input: prompt.Input}).Finish(nil)
		st.reviewTrust(ctx)
		t.hooks.unheard = cmp.Or(t.hooks.unheard, errHandled)
		return false
	}
	if t.session.hookedTurn = t; !t.session.hooksStarted {
		source := "startup"
		if slices.ContainsFunc(t.session.history.Entries(), (*model.Entry).FromModel) {
			source = "resume"
		}
		t.session.hooksStarted = st.startSession(ctx, source)
	}
	if prompt.verbatim { // it is no message of the user's
		return true
	}
	said, err := st.fire(ctx, hook.UserPromptSubmit, "", map[string]any{"prompt": words})
	if err != nil && !st.primaryIsUnreachable() { // then its hooks cannot run, but neither can anything else there
		t.hooks.unheard = fmt.Errorf("the message was not sent: %w", err)
		return false
	}
	if said.blocks() {
		t.hooks.unheard = errors.New(said.because("a hook blocked the message"))
		return false
	}
	t.remember(said.forModel(hook.UserPromptSubmit))
	t.session.offerTitle(words)
	return true
}

// earlyTitle is the title that a message gives its thread at once. One that a hook may yet block gives none.
func (t *turnContext) earlyTitle(words string) string {
	if t.mayHaveHooks() || isTrustCommand(words) {
		return ""
	}
	return titleOf(t.session.secrets.Mask(words))
}

// trustTitle stands in while a thread's first message waits on a question about trust, since a hook may yet block that message.
const trustTitle = "Trust a repository"

// offerTitle gives a title to a thread that earlyTitle has left without.
func (s *Session) offerTitle(words string) {
	isOpen := func(title string) bool { return title == "" || title == trustTitle }
	if !isOpen(s.State().Title) {
		return
	}
	title := titleOf(s.secrets.Mask(words))
	s.mu.Lock()
	taken := title != "" && isOpen(s.title) // the user may just have renamed it
	if taken {
		s.title = title
	}
	s.mu.Unlock()
	if taken {
		_ = s.rollout.Rename(title) // a failed write waits, as in record
		s.announce()
	}
}

func (st *stepContext) primaryIsUnreachable() bool {
	primary, err := st.environment("")
	return err == nil && (primary.state == thread.Unreachable || primary.env.Status().State != thread.Ready || primary.Config.State == thread.ConfigPending)
}

// startSession reports whether it has run the hooks, or has to be tried again.
func (st *stepContext) startSession(ctx context.Context, source string) bool {
	primary, _ := st.turn.PrimaryID()
	if _, err := st.trustedFolders(ctx, primary); err != nil && !st.primaryIsUnreachable() {
		return false
	}
	event, subject := hook.SessionStart, source
	if a := st.turn.session.subagent; a != nil {
		event, subject = hook.SubagentStart, a.kindName()
	}
	said, _ := st.fire(ctx, event, subject, map[string]any{"source": source})
	st.turn.remember(said.forModel(event))
	return true
}

// needsReply follows admit. It is false if the model has nothing to answer, because the messages were kept from it.
func (t *turnContext) needsReply(heard bool) (bool, error) {
	unheard := t.hooks.unheard
	t.hooks.unheard = nil
	if err := t.halted(); err != nil || unheard == nil {
		return err == nil, err
	}
	underWay := heard || t.recorder.outcome().Timing.Steps > 0
	if !errors.Is(unheard, errHandled) {
		if !underWay {
			return false, unheard
		}
		t.tell(termtext.Capitalised(unheard.Error()))
	}
	entries := t.session.history.Entries()
	return underWay && !entries[len(entries)-1].FromModel(), nil
}

// sentBack runs the Stop hooks, and reports whether one wants the model to go on.
func (st *stepContext) sentBack(ctx context.Context, reply model.Response) bool {
	t := st.turn
	if isClosed(t.inbox.waiting()) {
		return false // it goes on anyway
	}
	event, subject := hook.Stop, ""
	if a := t.session.subagent; a != nil {
		event, subject = hook.SubagentStop, a.kindName()
	}
	said, _ := st.fire(ctx, event, subject, map[string]any{"stop_hook_active": t.hooks.continuations > 0, "last_assistant_message": answerIn(reply.Entries)})
	switch {
	case ctx.Err() != nil:
		return true // the loop ends as interrupted
	case said.decision != hook.Block:
		return false
	case t.hooks.continuations == maxContinuations:
		t.tell(fmt.Sprintf("The turn ends, though a Stop hook still objects. Hooks can send the model back at most %d times.", maxContinuations))
		return false
	}
	t.hooks.continuations++
	t.remember(said.forModel(event, said.because("A hook of the user's says that you are not done")))
	return true
}

// compact is condense between its hooks. Without a step, the user has asked for it.
func (t *turnContext) compact(ctx context.Context, step *stepContext, room int) error {
	trigger, st := "auto", step
	if step == nil {
		trigger, st = "manual", t.captureEnvironments(ctx)
	}
	if said, _ := st.fire(ctx, hook.PreCompact, trigger, map[string]any{"trigger": trigger, "custom_instructions": ""}); said.blocks() {
		return errors.New(said.because("a hook blocked the compaction"))
	}
	if err := t.condense(ctx, step, room); err != nil {
		return err
	}
	said, _ := st.fire(ctx, hook.PostCompact, trigger, map[string]any{"trigger": trigger})
	t.remember(said.forModel(hook.PostCompact))
	st.startSession(ctx, "compact") // what those hooks said at first is gone
	return t.halted()
}

// endSession runs the SessionEnd hooks of the latest turn. Nobody can be asked any more.
func (s *Session) endSession() {
	if !s.hooksStarted || s.IsSubagent() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), hook.MaxLinger)
	defer cancel()
	_ = s.hookedTurn.guard(func() error { // whatever happens here, the thread has to close
		st := s.hookedTurn.captureEnvironments(ctx)
		st.closing = true
		_, err := st.fire(ctx, hook.SessionEnd, "other", map[string]any{"reason": "other"})
		return err
	})
	s.workers.Wait()
}
