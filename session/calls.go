package session

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/model"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/tool"
)

// shownResult is how much of a result its item keeps.
const shownResult = 8 << 10

// A callOutcome is a call's result, and whether the call missed its aim.
type callOutcome struct {
	result *model.Entry
	failed bool // unlike the result's Failed, also for a command's exit code
}

// runCalls returns exactly one outcome for each call, in order, whatever happens.
func (st *stepContext) runCalls(ctx context.Context, calls []*model.Entry) []callOutcome {
	began := time.Now()
	defer func() { st.turn.recorder.ranTools(time.Since(began)) }()

	outcomes := make([]callOutcome, len(calls))
	room := st.resultRoom(len(calls))
	var running sync.WaitGroup
	underWay := make(chan struct{}, terminal.MaxLive) // the rest of a long reply waits here
	for i, entry := range calls {
		t, call := st.tool(entry.Name), st.newCall(entry)
		call.Room = room
		if call.Batched = len(calls) > 1; !call.Freeform {
			call.Arguments = t.MendArguments(call.Arguments)
		}
		underWay <- struct{}{}
		run := func() {
			defer func() { <-underWay }()
			result, err := st.runCall(ctx, t, call)
			outcomes[i] = callOutcome{failed: err != nil || result.Unsuccessful, result: &model.Entry{
				Kind: model.Result, CallID: entry.CallID, Name: entry.Name, Freeform: entry.Freeform,
				Text: strings.ToValidUTF8(call.Fit(result.Text), "\uFFFD"), Images: result.Images, Failed: err != nil,
			}}
		}
		if !call.Batched || t.Alone != nil && t.Alone(call) {
			running.Wait()
			run()
			continue
		}
		running.Go(run)
		// The items of parallel calls keep the model's order, unless one is held up by its machine.
		select {
		case <-call.Card.Shown():
		case <-time.After(20 * time.Millisecond):
		}
	}
	running.Wait()
	return outcomes
}

func (st *stepContext) newCall(entry *model.Entry) *tool.Call {
	t, s := st.turn, st.turn.session
	return &tool.Call{
		Name: entry.Name, Arguments: s.secrets.RestoreLent(entry.Text), Freeform: entry.Freeform,
		Step: st, Card: tool.NewCard(s.events, t.Ref), Secrets: s.secrets, Terminals: s.terminals, Warn: s.warn,
		Steered: t.inbox.waiting(), Commit: t.commitEdit, Watch: t.watchCommand, WatchCopy: t.owner.watchCopy, Agents: t.team, Streams: t.streams,
		Ports: s.ports, Listening: s.top().offerPort, Browser: &t.browser, SearchWeb: t.searchWeb,
	}
}

// runCall is the one wrapper around every call. It settles the call's item.
// After an error, the result says why.
func (st *stepContext) runCall(ctx context.Context, t *tool.Tool, call *tool.Call) (result tool.Result, err error) {
	if err = gate.ErrInterrupted; ctx.Err() == nil {
		err = st.turn.guard(func() (err error) {
			result, err = st.carryOutHooked(ctx, t, call)
			return err
		})
	}
	status := thread.Completed
	if err != nil {
		status, result = failure(result, err)
	}
	if call.Card.ItemID() == "" {
		call.Card.Show(thread.Item{Type: thread.ToolUse, Tool: &thread.ToolCall{Name: call.Name, Title: call.Name, Arguments: call.Arguments}})
	}
	call.Card.Finish(func(it *thread.Item) {
		it.Status = status
		if text := termtext.Shorten(result.Text, shownResult); err != nil {
			it.Error = text
		} else if it.Type == thread.ToolUse {
			it.Text = cmp.Or(it.Text, text)
		}
	})
	return result, err
}

// carryOut takes a call from its tool through the gate to its effect.
func (st *stepContext) carryOut(ctx context.Context, t *tool.Tool, call *tool.Call) (result tool.Result, err error) {
	plan, err := t.Prepare(ctx, call)
	if err != nil {
		return tool.Result{}, err
	} else if plan.Action == nil {
		return plan.Result, nil
	}
	if _, restoresSecrets := plan.Action.(tool.EditFiles); !restoresSecrets {
		if err := secret.RefusePlaceholders(call.Arguments); err != nil {
			return tool.Result{}, err
		}
	}
	if err := st.requireInstructions(ctx, plan.Action); err != nil {
		return tool.Result{}, err
	}
	turn := st.turn
	noteEffects := sync.OnceFunc(func() { turn.owner.noteEffects(plan.Action) }) // a retry outside the sandbox is the same command
	err = turn.session.orchestrator.Pass(ctx, &turn.Turn, call.Card.ItemID(), plan.Action, func(grant tool.Grant) (err error) {
		noteEffects()
		result, err = st.runPlan(ctx, call, plan, grant)
		return err
	})
	return result, err
}

// failure returns how a call's item ends after err, and what the model is told after what it had so far.
func failure(soFar tool.Result, err error) (thread.Status, tool.Result) {
	status, text := thread.Failed, err.Error()
	if _, refused := errors.AsType[*tool.Refusal](err); refused {
		status = thread.Declined
	} else if errors.Is(err, gate.ErrInterrupted) || errors.Is(err, context.Canceled) {
		status, text = thread.Interrupted, strings.ReplaceAll(text, context.Canceled.Error(), "the user interrupted the turn")
	}
	if soFar.Text != "" {
		text = strings.TrimSuffix(soFar.Text, "\n") + "\n\n" + text
	}
	return status, tool.Result{Text: text}
}
