package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/server/buffer"
	"agent-sidecar/session"
)

// A view is an open thread as the client sees it.
type view struct {
	agent   *agent
	id      sdk.SessionId
	session *session.Session
	buffers *buffer.Pulled
	closed  chan struct{}

	// mu guards the rest. It is not held while sending, which may wait for the client.
	mu      sync.Mutex
	running map[string]*liveItem
	ends    map[string]*turnEnd
	shown   thread.State // with the settings that are in force
}

type liveItem struct {
	thread.Item      // for an action, Text is the end of its output
	streamed    bool // some of its text has been sent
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

// Notify implements session.Editor.
func (a *agent) Notify(event thread.Event) {
	in := func(threadID string, show func(*view)) {
		if v, err := a.view(sdk.SessionId(threadID)); err == nil {
			show(v)
		}
	}
	switch e := event.(type) {
	case thread.ItemStarted:
		in(e.ThreadID, func(v *view) { v.start(e.Item) })
	case thread.ItemUpdated:
		in(e.ThreadID, func(v *view) { v.update(e.Item) })
	case thread.ItemDelta:
		in(e.ThreadID, func(v *view) { v.extend(e.ItemID, e.Text) })
	case thread.ItemCompleted:
		in(e.ThreadID, func(v *view) { v.complete(e.Item) })
	case thread.StateChanged:
		in(e.ThreadID, func(v *view) { v.restate(e.State) })
	case thread.Retrying:
		in(e.ThreadID, func(v *view) {
			v.chunk(thought, "", fmt.Sprintf("Retrying (%d of %d): %s\n\n", e.Attempt, e.MaxAttempts, e.Cause))
		})
	case thread.TurnCompleted:
		in(e.ThreadID, func(v *view) {
			end := v.end(e.TurnID)
			end.Outcome = e.Outcome
			close(end.done)
		})
	case thread.Warning:
		a.warn(e.ThreadID, e.Message)
	case thread.EnvironmentChanged:
		if e.Status == thread.Unreachable {
			a.warn("", fmt.Sprintf("the environment %s cannot be reached: %s", e.ID, e.Error))
		}
	}
}

// maxWarnings bounds those that wait for a prompt. All are in the log too.
const maxWarnings = 20

// warn shows a warning in its thread or, if that is not open, before the next answer.
func (a *agent) warn(threadID, message string) {
	if v, err := a.view(sdk.SessionId(threadID)); err == nil {
		v.remark("Warning:\n" + fenced("", message))
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.warnings) < maxWarnings && !slices.Contains(a.warnings, message) {
		a.warnings = append(a.warnings, message)
	}
}

func (a *agent) showWarnings(v *view) {
	a.mu.Lock()
	warnings := a.warnings
	a.warnings = nil
	a.mu.Unlock()
	for _, message := range warnings {
		a.warn(string(v.id), message)
	}
}

func (v *view) start(item thread.Item) {
	v.mu.Lock()
	v.running[item.ID] = &liveItem{Item: item}
	v.mu.Unlock()
	if isAction(item) {
		v.send(startCall(item))
	} else {
		v.extend(item.ID, item.Text)
	}
}

// change applies f to a running item and returns a copy, which is empty if there is no such item.
func (v *view) change(itemID string, f func(*liveItem)) liveItem {
	v.mu.Lock()
	defer v.mu.Unlock()
	live := v.running[itemID]
	if live == nil {
		return liveItem{}
	}
	f(live)
	return *live
}

func (v *view) update(item thread.Item) {
	live := v.change(item.ID, func(live *liveItem) {
		item.Text = live.Text
		live.Item = item
	})
	if isAction(live.Item) {
		v.send(updateCall(live.Item))
	}
}

func (v *view) extend(itemID, text string) {
	if text == "" {
		return
	}
	live := v.change(itemID, func(live *liveItem) {
		if live.streamed = true; isAction(live.Item) {
			live.Text = latestOutput(live.Text + text)
		}
	})
	switch {
	case live.Type == thread.AgentMessage:
		v.chunk(message, itemID, text)
	case live.Type == thread.Reasoning:
		v.chunk(thought, itemID, text)
	case isAction(live.Item):
		v.send(updateCall(live.Item))
	}
}

func (v *view) complete(item thread.Item) {
	live := v.change(item.ID, func(*liveItem) { delete(v.running, item.ID) })
	switch {
	case isAction(item):
		v.send(updateCall(item))
	case item.Type == thread.UserMessage: // the client has shown it
	case item.Status == thread.Discarded:
		if live.streamed && item.Type == thread.AgentMessage {
			v.remark("(That reply was cut off, and does not count.)")
		}
	case !live.streamed || item.Type != thread.AgentMessage && item.Type != thread.Reasoning:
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

// send sends an sdk.SessionUpdate, or the like.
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
