package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/server/buffer"
	"agent-sidecar/session"
)

// A view is an open thread as the client sees it.
type view struct {
	agent      *agent
	id         sdk.SessionId
	session    *session.Session
	buffers    *buffer.Pulled
	attachment *session.Attachment
	transcript thread.Transcript           // only notify uses it
	lastUndo   atomic.Pointer[thread.Undo] // until anything else changes files
	// cancelSignIn ends the wait of the latest /mcp.
	cancelSignIn atomic.Pointer[context.CancelFunc]
	offered      atomic.Pointer[[]thread.SlashCommand]

	// mu guards the rest. It is not held while sending, which may wait for the client.
	mu    sync.Mutex
	ends  map[string]*turnEnd // of the turns that a prompt waits for
	shown thread.State        // with the settings that are in force
}

type turnEnd struct {
	done chan struct{}
	thread.Outcome
}

func (v *view) end(turnID string) *turnEnd {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ends[turnID] == nil {
		v.ends[turnID] = &turnEnd{done: make(chan struct{})}
	}
	return v.ends[turnID]
}

// notify gets the events of the view's thread.
func (v *view) notify(event thread.Event) {
	var before thread.Item
	if e, ok := event.(thread.ItemCompleted); ok {
		before, _ = v.transcript.Item(e.TurnID, e.Item.ID)
	}
	item, _ := v.transcript.Apply(event) // a feed keeps its order
	v.transcript.ForgetFinished()
	switch e := event.(type) {
	case thread.ItemStarted:
		if isAction(item) {
			v.send(startCall(item))
		} else {
			v.showProgress(item, item.Text)
		}
	case thread.ItemUpdated:
		v.showProgress(item, "")
	case thread.ItemDelta:
		v.showProgress(item, e.Text)
	case thread.ItemCompleted:
		v.complete(item, before.Text != "")
	case thread.StateChanged:
		v.restate(e.State)
	case thread.Retrying:
		v.chunk(thought, "", fmt.Sprintf("Retrying (%d of %d): %s\n\n", e.Attempt, e.MaxAttempts, e.Cause))
	case thread.Waiting:
		if e.WaitedMs > 0 {
			v.chunk(thought, "", fmt.Sprintf("Waiting for the model, %v so far\n\n", time.Duration(e.WaitedMs)*time.Millisecond))
		}
	case thread.TurnCompleted:
		end := v.end(e.TurnID)
		end.Outcome = e.Outcome
		close(end.done)
		v.mu.Lock()
		delete(v.ends, e.TurnID)
		v.mu.Unlock()
		go v.offerSkills()
	case thread.PortListening:
		v.offerPort(e)
	case thread.Warning:
		v.warn(e.Message)
	}
}

// notify gets the events that belong to no thread.
func (a *agent) notify(event thread.Event) {
	switch e := event.(type) {
	case thread.Warning:
		a.warnLater(e.Message)
	case thread.EnvironmentChanged:
		if e.Status == thread.Unreachable {
			a.warnLater(fmt.Sprintf("the machine %s cannot be reached: %s", e.ID, e.Error))
		}
	}
}

// maxWarnings bounds those that wait for a prompt. All are in the log too.
const maxWarnings = 20

func (v *view) warn(message string) { v.remark("Warning:\n" + fenced("", message)) }

// warnLater shows a warning before the next answer, in whichever thread that is.
func (a *agent) warnLater(message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.warnings) < maxWarnings && !slices.Contains(a.warnings, message) {
		a.warnings = append(a.warnings, message)
	}
}

func (a *agent) showWarnings(ctx context.Context, v *view) {
	a.hostEvents.Flush(ctx)
	a.mu.Lock()
	warnings := a.warnings
	a.warnings = nil
	a.mu.Unlock()
	for _, message := range warnings {
		v.warn(message)
	}
}

// showProgress shows a running item that has changed, or has had text added.
func (v *view) showProgress(item thread.Item, added string) {
	switch {
	case item.Type == thread.AgentMessage:
		v.chunk(message, item.ID, added)
	case item.Type == thread.Reasoning:
		v.chunk(thought, item.ID, added)
	case isAction(item):
		item.Text = latestOutput(item.Text)
		v.send(updateCall(item))
	}
}

func (v *view) complete(item thread.Item, streamed bool) {
	switch {
	case isAction(item):
		v.send(updateCall(item))
	case item.Type == thread.UserMessage: // the client has shown it
	case item.Status == thread.Discarded:
		if streamed && item.Type == thread.AgentMessage {
			v.remark("(That reply is taken back.)")
		}
	case !streamed || item.Type != thread.AgentMessage && item.Type != thread.Reasoning:
		v.showWhole(item)
	}
}

// showWhole shows an item of which the client has seen nothing.
func (v *view) showWhole(item thread.Item) {
	switch {
	case isAction(item):
		v.send(startCall(item))
	case item.Type == thread.UserMessage:
		for _, block := range blocksOf(item.Input) {
			v.send(sdk.UpdateUserMessage(block))
		}
	case item.Type == thread.Reasoning:
		v.chunk(thought, item.ID, item.Text)
	case item.Type == thread.Plan:
		v.showPlan(item)
	case item.Type == thread.Compaction:
		v.remark("(The conversation was summarised to make room.)")
	case item.Type == thread.Undone:
		v.remark(fenced("", item.Text))
	default:
		v.chunk(message, item.ID, item.Text)
	}
}

// showPlan gives the plan as text too, since a client need not say whether it shows plans.
func (v *view) showPlan(item thread.Item) {
	entries, text := []sdk.PlanEntry{}, item.Text+"\n"
	for _, step := range item.Steps {
		entries = append(entries, sdk.PlanEntry{Content: step.Step, Priority: sdk.PlanEntryPriorityMedium, Status: sdk.PlanEntryStatus(step.Status)})
		text += fmt.Sprintf("\n- %s (%s)", step.Step, step.Status)
	}
	v.send(sdk.UpdatePlan(entries...))
	v.chunk(thought, item.ID, text+"\n\n")
}

// remark says something in the sidecar's own voice.
func (v *view) remark(text string) { v.chunk(message, "", "\n\n"+text+"\n\n") }

// The kinds of chunk.
const (
	message = "agent_message_chunk"
	thought = "agent_thought_chunk"
)

// chunk sends streamed text. It avoids the SDK's unions, each of which encodes its text twice.
func (v *view) chunk(kind, itemID, text string) {
	type content struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	type update struct {
		Kind    string  `json:"sessionUpdate"`
		ID      string  `json:"messageId,omitempty"`
		Content content `json:"content"`
	}
	if text != "" {
		v.send(update{kind, itemID, content{"text", text}})
	}
}

// send sends an sdk.SessionUpdate, or the like. It waits while the client is behind, so a
// handler calls rpc.Async first: otherwise the end of the client's input would go unnoticed.
func (v *view) send(update any) {
	params, err := json.Marshal(struct {
		SessionID sdk.SessionId `json:"sessionId"`
		Update    any           `json:"update"`
	}{v.id, update})
	if err == nil {
		err = v.agent.conn.NotifyRaw(context.Background(), sdk.ClientMethodSessionUpdate, params)
	}
	if err != nil && !errors.Is(err, rpc.ErrClosed) {
		v.agent.log.Error("could not update the client", "error", err)
	}
}
