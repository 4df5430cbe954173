package tool

import (
	"context"
	_ "embed"
	"errors"
	"strings"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

var (
	//go:embed spawn_agent.md
	spawnAgentDescription string
	//go:embed wait_agent.md
	waitAgentDescription string
	//go:embed message_agent.md
	messageAgentDescription string
)

// Agents are the subagents of a turn. Each gets an item of the transcript, which it finishes when it does.
type Agents interface {
	// Prepare checks a request, and returns how to carry it out.
	Prepare(ctx context.Context, request SpawnRequest) (SpawnAgent, func(context.Context, *feed.Item) (string, error), error)
	// Tell returns false if the message has joined the work under way, and the item is not needed.
	Tell(name, message string, item *feed.Item) (took bool, _ error)
	Stop(name string) error
	// Wait returns the answers that the model has yet to get, once there is one, or else who is still at work.
	Wait(ctx context.Context, timeout time.Duration, steered <-chan struct{}) (string, error)
	PlanApply(ctx context.Context, call *Call, name string) (Plan, error)
}

// A SpawnRequest is the arguments of spawn_agent.
type SpawnRequest struct {
	Name          string `json:"task_name" jsonschema:"Short and unique."`
	Message       string `json:"message"`
	Kind          string `json:"agent_type,omitzero" jsonschema:"explorer, which only reads, or one in <agent_types>."`
	Model         string `json:"model,omitzero"`
	EnvironmentID string `json:"environment_id,omitzero" jsonschema:"Binds it to that machine."`
	Worktree      bool   `json:"worktree,omitzero" jsonschema:"Work in a new local checkout of HEAD."`
}

// SpawnAgent starts a subagent, whose own actions are each judged in turn.
type SpawnAgent struct {
	Name          string
	EnvironmentID string // if it is bound to one
	Worktree      bool
}

func (SpawnAgent) isAction() {}

// showAgent shows the item of one piece of a subagent's work.
func (c *Call) showAgent(environmentID, name string) *feed.Item {
	return c.Card.Show(thread.Item{
		Type: thread.ToolUse, EnvironmentID: environmentID,
		Tool: &thread.ToolCall{Name: c.Name, Title: "Subagent " + name, Arguments: c.Arguments},
	})
}

func spawnAgent() *Tool {
	t := define("spawn_agent", spawnAgentDescription, func(ctx context.Context, call *Call, p SpawnRequest) (Plan, error) {
		item := call.showAgent(p.EnvironmentID, p.Name)
		action, start, err := call.Agents.Prepare(ctx, p)
		return Plan{Action: action, Run: func(ctx context.Context, _ Grant) (Result, error) {
			text, err := start(ctx, item)
			call.Card.kept = err == nil
			return Result{Text: text}, err
		}}, err
	})
	t.Alone = always // it returns at once, and a wait in the same reply has to come after it
	return t
}

type waitAgentParams struct {
	TimeoutMs int64 `json:"timeout_ms,omitzero"`
}

func waitAgent() *Tool {
	return define("wait_agent", waitAgentDescription, func(ctx context.Context, call *Call, p waitAgentParams) (Plan, error) {
		call.showUse("", "Wait for the subagents")
		timeout := maxYield
		if p.TimeoutMs > 0 {
			timeout = time.Duration(min(p.TimeoutMs, maxYield.Milliseconds())) * time.Millisecond
		}
		text, err := call.Agents.Wait(ctx, timeout, call.Steered)
		return answered(Result{Text: text}, err)
	})
}

type messageAgentParams struct {
	Name    string `json:"task_name"`
	Message string `json:"message,omitzero"`
	Stop    bool   `json:"stop,omitzero"`
	Apply   bool   `json:"apply_worktree,omitzero"`
}

func messageAgent() *Tool {
	t := define("message_agent", messageAgentDescription, func(ctx context.Context, call *Call, p messageAgentParams) (Plan, error) {
		switch says := strings.TrimSpace(p.Message) != ""; {
		case p.Stop && !says && !p.Apply:
			call.showUse("", "Stop the subagent "+p.Name)
			return answered(Result{Text: "It has stopped. What it had changed remains."}, call.Agents.Stop(p.Name))
		case p.Apply && !says && !p.Stop:
			return call.Agents.PlanApply(ctx, call, p.Name)
		case !says || p.Stop || p.Apply:
			return Plan{}, errors.New("give exactly one of message, stop and apply_worktree")
		}
		took, err := call.Agents.Tell(p.Name, p.Message, call.showAgent("", p.Name))
		call.Card.kept = took
		return answered(Result{Text: "It has your message."}, err)
	})
	t.Alone = always
	return t
}
