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
	"agent-sidecar/session/model"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/tool"
)

// shownResult is how much of a result its item keeps.
const shownResult = 8 << 10

var errNotRun = errors.New("not run: the user interrupted the turn")

// runCalls returns exactly one result for each call, in order, whatever happens.
func (st *stepContext) runCalls(ctx context.Context, calls []*model.Entry) []*model.Entry {
	began := time.Now()
	defer func() { st.turn.recorder.ranTools(time.Since(began)) }()

	secrets := st.turn.session.secrets
	results := make([]*model.Entry, len(calls))
	var running sync.WaitGroup
	for i, entry := range calls {
		t, scope := st.tool(entry.Name), &callScope{step: st, shown: make(chan struct{})}
		call := &tool.Call{Name: entry.Name, Arguments: secrets.RestoreLent(entry.Text), Freeform: entry.Freeform, Secrets: secrets, Scope: scope}
		scope.arguments = call.Arguments
		run := func() {
			result, err := scope.run(ctx, t, call)
			results[i] = &model.Entry{
				Kind: model.Result, CallID: entry.CallID, Name: entry.Name, Freeform: entry.Freeform,
				Text: strings.ToValidUTF8(result.Text, "\uFFFD"), Images: result.Images, Failed: err != nil,
			}
		}
		if len(calls) == 1 || t.Alone != nil && t.Alone(call) {
			running.Wait()
			run()
			continue
		}
		running.Go(run)
		scope.awaitShown()
	}
	running.Wait()
	return results
}

// A callScope is the tool.Scope of one call.
type callScope struct {
	step      *stepContext
	arguments string
	item      *item // the current one
	launched  bool  // a terminal will finish item
	shown     chan struct{}
}

// awaitShown keeps the items of parallel calls in the model's order, unless one
// is held up by its machine.
func (c *callScope) awaitShown() {
	select {
	case <-c.shown:
	case <-time.After(20 * time.Millisecond):
	}
}

// run carries out the call and settles its item. After an error, the result says why.
func (c *callScope) run(ctx context.Context, t *tool.Tool, call *tool.Call) (result tool.Result, err error) {
	if err = errNotRun; ctx.Err() == nil {
		err = c.step.turn.guard(func() (err error) {
			result, err = t.Run(ctx, call)
			return err
		})
	}
	status := thread.Completed
	if err != nil {
		status, result = thread.Failed, tool.Result{Text: err.Error()}
		if _, refused := errors.AsType[*tool.Refusal](err); refused {
			status = thread.Declined
		} else if errors.Is(err, errNotRun) || errors.Is(err, context.Canceled) {
			status = thread.Interrupted
			result.Text = strings.ReplaceAll(result.Text, context.Canceled.Error(), "the user interrupted the turn")
		}
	}
	if c.item == nil {
		c.Show(thread.Item{Type: thread.ToolUse, Tool: &thread.ToolCall{Name: call.Name, Title: call.Name, Arguments: call.Arguments}})
	}
	if !c.launched {
		c.item.Finish(func(it *thread.Item) {
			it.Status = status
			if text := termtext.Shorten(result.Text, shownResult); err != nil {
				it.Error = text
			} else if it.Type == thread.ToolUse {
				it.Text = cmp.Or(it.Text, text)
			}
		})
	}
	return result, err
}

func (c *callScope) Place(ctx context.Context, id string) (*tool.Place, error) {
	place, err := c.step.place(ctx, id)
	if err != nil {
		return nil, err
	}
	return place, c.step.awaitSecrets(ctx, place)
}

func (c *callScope) Await(ctx context.Context, id string) error { return c.step.await(ctx, id) }

func (c *callScope) LoadSkill(ctx context.Context, name string) (environmentID, text string, err error) {
	return c.step.loadSkill(ctx, name)
}

func (c *callScope) Gate(ctx context.Context, action tool.Action, run func(tool.Grant) error) error {
	if _, restored := action.(tool.EditFiles); !restored {
		if err := secret.RefusePlaceholders(c.arguments); err != nil {
			return err
		}
	}
	if err := c.step.requireInstructions(ctx, action); err != nil {
		return err
	}
	return c.step.turn.session.orchestrator.gate(ctx, c, action, c.step.turn.noteEffects(action, run))
}

func (c *callScope) Show(shown thread.Item) tool.Item {
	first := c.item == nil
	if !first && !c.launched {
		c.item.Finish(func(*thread.Item) {})
	}
	c.item, c.launched = c.step.turn.show(shown), false
	if first {
		close(c.shown)
	}
	return c.item
}

func (c *callScope) ItemID() string { return c.item.id }

func (c *callScope) Launch(launch terminal.Launch) (*terminal.Terminal, error) {
	launch.ItemID = c.item.id
	started, err := c.Terminals().Start(launch)
	if err != nil {
		return nil, err
	}
	c.launched = true
	t := c.step.turn
	t.mu.Lock()
	defer t.mu.Unlock()
	t.terminals = append(t.terminals, started)
	return started, nil
}

func (c *callScope) Terminals() *terminal.Table { return c.step.turn.session.terminals }

func (c *callScope) Steered() <-chan struct{} { return c.step.turn.inbox.waiting() }
