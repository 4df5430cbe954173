package session

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

//go:embed prompts/subagent.md
var subagentPrompt string

// A subagent is a thread of its own that works for one turn of another, its parent, and ends with that.
//
// It has its own history, log, feed and terminals. All that has to do with rights is its parent's: the frozen
// settings, the grants, the secrets and the clients that are asked. So are review and undo, unless it has a worktree.
type subagent struct {
	name       string
	kind       guidance.Agent
	parent     *turnContext
	session    *Session
	inWorktree bool

	mu   sync.Mutex
	work map[string]*assignment // by the id of its turn; guarded by mu
}

// An assignment is one turn of a subagent, as its parent sees it.
type assignment struct {
	item    *feed.Item // in the parent's transcript
	answer  string
	changes []thread.FileChange
	// done gets the answer and how the turn has ended.
	done func(answer string, outcome thread.Outcome)
}

// newSubagent opens its thread, which does nothing yet.
func (t *turnContext) newSubagent(id, name string, kind guidance.Agent, v settings.Version) (*subagent, error) {
	parent := t.session
	a := &subagent{name: name, kind: kind, parent: t, work: map[string]*assignment{}, inWorktree: parent.host.worktreeName(v) == id}
	log := parent.host.store.Create(rollout.Header{ThreadID: id, Cwd: v.Workspace, Parent: parent.id})
	a.session = newSessionFor(a, parent.host, log, v)
	_, err := parent.host.adopt(a.session)
	return a, err
}

// kindName is what the matchers of hooks are tried on.
func (a *subagent) kindName() string { return cmp.Or(a.kind.Name, "general-purpose") }

// assign starts a turn, which first does the job if there is one.
func (a *subagent) assign(message string, work *assignment, job func(context.Context, *turnContext) error) error {
	s := a.session
	v := s.version()
	client, info, err := v.Catalog.Open(v.Settings.Provider, v.Settings.Model)
	if err != nil {
		return err
	}
	t := newTurn(s, thread.NewID(), v, client, info, Prompt{Last: true})
	t.inbox.put(delegated(message))
	a.mu.Lock()
	a.work[t.Ref.TurnID] = work
	a.mu.Unlock()
	previous, err := s.activate(t, titleOf(a.name+": "+message))
	if err != nil {
		return err
	}
	a.retitle(work, "")
	t.launch(previous, job)
	return nil
}

// delegated is a message from a model, in which no @ attaches a file and no $ or / calls a skill.
func delegated(message string) Prompt {
	return Prompt{Input: []thread.Input{{Type: thread.TextInput, Text: message}}, verbatim: true}
}

// join reports whether a turn was running to take the message.
func (a *subagent) join(message string) bool {
	turnID, _ := a.session.admitRequest(request{Prompt: delegated(message), ifBusy: joinIt})
	return turnID != ""
}

// serve makes t one of the subagent's turns.
func (a *subagent) serve(t *turnContext) {
	parent := a.parent
	if t.Parent = &parent.Turn; !a.inWorktree {
		t.owner = parent
	}
	// A mirror is kept equal by the parent's turn, for all of its subagents.
	t.Environments.Mirror = func(selection thread.Selection, there *envs.Place) envs.Reader {
		return parent.Environments.Place(selection, there.Info).Files
	}
	t.Asking = func() func() {
		own, parents := t.recorder.asking(), parent.recorder.asking()
		return func() {
			own()
			parents()
		}
	}
}

// approve puts a question to the parent's clients, as one about the subagent's item there.
func (a *subagent) approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	if work := a.assignment(approval.TurnID); work != nil {
		approval.ItemID = work.item.ID()
	} else {
		approval.ItemID = ""
	}
	approval.ThreadID, approval.TurnID = a.parent.Ref.ThreadID, a.parent.Ref.TurnID
	approval.Title = fmt.Sprintf("Subagent %s: %s", a.name, approval.Title)
	answer, err := gatedThread{a.parent.session}.Approve(ctx, approval)
	if answer.Decision == thread.Cancel {
		a.parent.Cancel()
	}
	return answer, err
}

func (a *subagent) assignment(turnID string) *assignment {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.work[turnID]
}

// observe gets each of the subagent's events, in order, and shows the parent's user what matters of them.
func (a *subagent) observe(event thread.Event) {
	switch e := event.(type) {
	case thread.Warning:
		a.parent.session.warn(e.Message)
	case thread.FilesChanged:
		e.ThreadID = a.parent.Ref.ThreadID
		a.parent.session.events.Publish(e)
	case thread.ItemStarted:
		if work := a.assignment(e.TurnID); work != nil && e.Item.Command != nil {
			a.retitle(work, "$ "+e.Item.Command.Line)
		} else if work != nil && e.Item.Tool != nil {
			a.retitle(work, e.Item.Tool.Title)
		}
	case thread.ItemCompleted:
		if work := a.assignment(e.TurnID); work != nil && e.Item.Status == thread.Completed {
			work.note(e.Item)
		}
	case thread.TurnCompleted:
		a.finish(e)
	}
}

func (work *assignment) note(item thread.Item) {
	if item.Type == thread.AgentMessage {
		work.answer = item.Text
	}
	work.changes = append(work.changes, item.Changes[:min(len(item.Changes), maxShownFiles-len(work.changes))]...)
}

func (a *subagent) retitle(work *assignment, doing string) {
	work.item.Update(func(it *thread.Item) { it.Tool = a.card(*it.Tool, doing) })
}

func (a *subagent) card(shown thread.ToolCall, doing string) *thread.ToolCall {
	shown.ThreadID, shown.Title = a.session.id, "Subagent "+a.name
	if line, _, _ := strings.Cut(doing, "\n"); line != "" {
		shown.Title += fmt.Sprintf(": %.80s", line)
	}
	return &shown
}

func (a *subagent) finish(turn thread.TurnCompleted) {
	a.mu.Lock()
	work := a.work[turn.TurnID]
	delete(a.work, turn.TurnID)
	a.mu.Unlock()
	isJSON := a.session.version().AnswerSchema != nil
	work.item.Finish(func(it *thread.Item) {
		it.Status, it.Error, it.Tool = turn.Status, turn.Error, a.card(*it.Tool, "")
		if !isJSON {
			it.Text = termtext.Shorten(work.answer, shownResult)
		}
		if !a.inWorktree {
			it.Changes = slices.Clip(work.changes)
		}
	})
	work.done(work.answer, turn.Outcome)
}

// describeRole is what a subagent is told that it is.
func (t *turnContext) describeRole() string {
	a := t.session.subagent
	if a == nil {
		return ""
	}
	parts := []string{subagentPrompt, a.kind.Instructions}
	if t.Planning() {
		parts = append(parts, "You can read, and change nothing.")
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}

// top returns the turn that the user has started.
func (t *turnContext) top() *turnContext {
	if a := t.session.subagent; a != nil {
		return a.parent
	}
	return t
}

// top returns the thread that the user talks in.
func (s *Session) top() *Session {
	if s.subagent != nil {
		return s.subagent.parent.session
	}
	return s
}

// IsSubagent reports a thread that works for a turn of another. Clients can watch and steer it, but not end it by leaving.
func (s *Session) IsSubagent() bool { return s.subagent != nil }

var errSubagent = thread.Errorf(thread.Busy, "this thread is a subagent's, and takes no turn or setting of yours until its parent's turn has ended")

// answerEntry is what the parent's model is told.
func (a *subagent) answerEntry(answer string, outcome thread.Outcome) *model.Entry {
	text := cmp.Or(outcome.Error, answer, "(no answer)")
	if a.inWorktree {
		text += "\n\nIts changes are in its worktree. To have them, call message_agent with apply_worktree."
	}
	return &model.Entry{Kind: model.Context, Text: history.Element("subagent", termtext.Shorten(text, tool.MaxOutput), "name", a.name, "status", string(outcome.Status))}
}
