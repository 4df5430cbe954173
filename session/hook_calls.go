package session

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/hook"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/tool"
)

// A hookedCall is a call between its hooks.
type hookedCall struct {
	step *stepContext
	occasion

	mu     sync.Mutex // guards advice
	advice gate.Advice
}

// mayHaveHooks costs no I/O.
func (t *turnContext) mayHaveHooks() bool {
	return len(t.Config.Hooks) > 0 || slices.ContainsFunc(t.top().Settings.Environments, func(s thread.Selection) bool {
		return t.top().trustsAnythingAt(s.EnvironmentID, s.Cwd)
	})
}

// carryOutHooked is carryOut between the call's hooks.
func (st *stepContext) carryOutHooked(ctx context.Context, t *tool.Tool, call *tool.Call) (tool.Result, error) {
	if t.Name == "" || !st.turn.mayHaveHooks() { // a tool without a name only says that it is not available
		return st.carryOut(ctx, t, call)
	}
	if t.Unwrap != nil {
		var err error
		if t, call, err = t.Unwrap(call); err != nil {
			return tool.Result{}, err
		}
	}
	c := &hookedCall{step: st}
	c.call = hook.NewCall(call.Name, call.Arguments)
	c.environmentID, c.input = st.machineOf(t, c.call), map[string]any{"tool_use_id": thread.NewID()}
	before, err := c.before(ctx, t, call)
	if err != nil {
		return tool.Result{}, err
	}

	advised := *t
	advised.Prepare = func(ctx context.Context, call *tool.Call) (tool.Plan, error) {
		plan, err := t.Prepare(ctx, call)
		if err != nil {
			return plan, err
		} else if before.decision == hook.Ask && call.Card.ItemID() == "" {
			c.show(call)
		}
		st.turn.hooks.calls.Store(call.Card.ItemID(), c)
		if before.decision == hook.Ask && plan.Action == nil {
			question := c.question(call)
			question.Title = "Give the model the result of " + c.call.Title() + "?"
			err = st.turn.session.orchestrator.Confirm(ctx, &st.turn.Turn, question)
		}
		return plan, err
	}
	began := time.Now()
	result, err := st.carryOut(ctx, &advised, call)
	for _, note := range []string{before.forModel(hook.PreToolUse), c.after(ctx, result, err, time.Since(began))} {
		if note != "" {
			result.Text = strings.TrimLeft(strings.TrimSuffix(result.Text, "\n")+"\n\n"+note, "\n")
		}
	}
	return result, err
}

// machineOf returns the machine that a call acts on or, if it needs none, the primary.
func (st *stepContext) machineOf(t *tool.Tool, call *hook.Call) string {
	primary, _ := st.turn.top().PrimaryID() // a thread may have none
	if call.StaysOnMachine() {
		primary, _ = st.turn.PrimaryID() // a subagent may be bound to another
	}
	if term, known := st.turn.session.terminals.Untold(call.Number("session_id")); known && call.Name == "write_stdin" {
		return term.EnvironmentID
	}
	return cmp.Or(t.EnvironmentID, call.EnvironmentID(), primary)
}

// before runs the PreToolUse hooks. After a rewrite the others see the call again, so each guard has passed what runs.
func (c *hookedCall) before(ctx context.Context, t *tool.Tool, call *tool.Call) (said hookOutcome, _ error) {
	st, turn := c.step, c.step.turn
	refuse := func(reason string) (hookOutcome, error) {
		c.show(call)
		question := c.question(call)
		question.Reason = reason
		return said, turn.session.orchestrator.Block(ctx, &turn.Turn, question)
	}
	if err := turn.halted(); err != nil {
		return refuse(err.Error())
	}
	hooks, err := st.hooksFor(ctx, hook.PreToolUse, c.environmentID)
	if err != nil {
		return said, err
	}
	var rewrites hookOutcome // all that the rewriting hooks have said
	for {
		if said = st.runHooks(ctx, hooks, c.at(hook.PreToolUse, nil)); said.blocks() {
			return refuse(said.because("a hook blocked this call"))
		} else if said.rewritten == "" {
			break
		}
		call.Arguments, call.Freeform = turn.session.secrets.RestoreLent(said.rewritten), false
		if c.call = hook.NewCall(call.Name, call.Arguments); st.machineOf(t, c.call) != c.environmentID {
			return refuse("a hook tried to move this call to another machine")
		}
		hooks = slices.Delete(hooks, said.rewriter, said.rewriter+1)
		rewrites.merge(hookOutcome{decision: said.decision, reason: said.reason, context: said.context})
		rewrites.rewritten = said.rewritten
	}
	if rewrites.rewritten != "" {
		if rewrites.decision == hook.Allow {
			rewrites.decision = hook.Undecided // the new call is judged afresh
		}
		said.merge(rewrites)
		said.context = append(slices.Compact(slices.Sorted(slices.Values(said.context))),
			"A hook changed the arguments of this call to "+termtext.Shorten(turn.session.secrets.Mask(rewrites.rewritten), 2<<10))
	}
	c.advice = adviceOf(said, "")
	return said, nil
}

// after runs the hooks for a call that was carried out, and returns what the model should hear of them.
func (c *hookedCall) after(ctx context.Context, result tool.Result, err error, took time.Duration) string {
	if _, refused := errors.AsType[*tool.Refusal](err); refused || ctx.Err() != nil {
		return ""
	}
	mask := c.step.turn.session.secrets.Mask
	event, input := hook.PostToolUse, map[string]any{"duration_ms": took.Milliseconds()}
	if err != nil {
		event, input["error"] = hook.PostToolUseFailure, mask(err.Error())
	} else {
		input["tool_response"] = mask(result.Text)
	}
	hooks, _ := c.step.hooksFor(ctx, event, c.environmentID) // before has reported that
	said := c.step.runHooks(ctx, hooks, c.at(event, input))
	if said.blocks() {
		return said.forModel(event, said.because("A hook of the user's objects to this result"))
	}
	return said.forModel(event)
}

func (c *hookedCall) at(event hook.Event, input map[string]any) occasion {
	o := c.occasion
	o.event, o.input = event, maps.Clone(o.input)
	maps.Copy(o.input, input)
	return o
}

func (c *hookedCall) show(call *tool.Call) {
	call.Card.Show(thread.Item{Type: thread.ToolUse, EnvironmentID: c.environmentID, Tool: &thread.ToolCall{Name: call.Name, Title: c.call.Title(), Arguments: call.Arguments}})
}

func (c *hookedCall) question(call *tool.Call) thread.Approval {
	return thread.Approval{
		ItemID: call.Card.ItemID(), Kind: thread.HookApproval, EnvironmentID: c.environmentID, Cwd: c.step.cwdOn(c.environmentID), Command: call.Arguments,
	}
}

func adviceOf(said hookOutcome, ifBlocked string) gate.Advice {
	switch said.decision {
	case hook.Undecided:
		return gate.Advice{}
	case hook.Allow:
		return gate.Advice{Verdict: policy.Allow, Reason: said.reason}
	case hook.Ask:
		return gate.Advice{Verdict: policy.Prompt, Reason: said.reason}
	default:
		return gate.Advice{Verdict: policy.Forbidden, Reason: said.because(ifBlocked)}
	}
}

// gatedHooks is a turn's hooks as its Orchestrator sees them: the gate.Hooks.
type gatedHooks struct{ turn *turnContext }

func (g gatedHooks) call(itemID string) *hookedCall {
	stored, _ := g.turn.hooks.calls.Load(itemID)
	c, _ := stored.(*hookedCall)
	return c
}

func (g gatedHooks) Advice(itemID string) gate.Advice {
	c := g.call(itemID)
	if c == nil {
		return gate.Advice{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	advice := c.advice
	if advice.Verdict == policy.Prompt {
		c.advice = gate.Advice{}
	}
	return advice
}

func (g gatedHooks) Review(ctx context.Context, question thread.Approval) gate.Advice {
	c := g.call(question.ItemID)
	if c == nil && question.Kind == thread.NetworkApproval { // of a command from an earlier turn
		arguments, _ := json.Marshal(map[string]string{"cmd": question.Command})
		c = &hookedCall{step: g.turn.captureEnvironments(ctx), occasion: occasion{call: hook.NewCall("exec_command", string(arguments)), input: map[string]any{}}}
	} else if c == nil {
		return gate.Advice{}
	}
	o := c.at(hook.PermissionRequest, map[string]any{
		"approval": map[string]any{"kind": string(question.Kind), "title": question.Title, "reason": question.Reason},
	})
	o.environmentID = cmp.Or(question.EnvironmentID, o.environmentID)
	hooks, err := c.step.hooksFor(ctx, o.event, o.environmentID)
	if err != nil {
		return gate.Advice{Verdict: policy.Forbidden, Reason: err.Error()}
	}
	return adviceOf(c.step.runHooks(ctx, hooks, o), "a hook denied this")
}
