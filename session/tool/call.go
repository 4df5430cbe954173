package tool

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/ports"
	"agent-sidecar/session/review"
	"agent-sidecar/session/terminal"
)

// A Call is one use of a tool, with all that the tool may reach.
type Call struct {
	Name      string
	Arguments string
	Freeform  bool // Arguments is raw input, not JSON
	Batched   bool // its reply has other calls

	// Room is the most bytes that the result should take, if that is less than MaxOutput.
	Room int

	Step Step
	Card *Card
	// Secrets is for a tool that cuts or edits text. Every result is masked anyway.
	Secrets   *secret.Masker
	Terminals *terminal.Table
	Agents    Agents
	// Ports can be looked at; opening one takes a Grant's machine.
	Ports *ports.Table
	// Browser and SearchWeb are for a Plan that has its Grant.
	Browser   *Browser
	SearchWeb func(ctx context.Context, query string) (string, error)
	// Listening tells the user that the command of an item has begun to listen.
	Listening func(environmentID, itemID string, port int)
	// Warn tells the user something, once in a thread.
	Warn func(message string)
	// Steered is closed when the user has said something that the model should hear soon.
	Steered <-chan struct{}
	// Commit makes the edits that a Grant allows, so that they can be reviewed and undone.
	Commit func(ctx context.Context, grant Grant, origin review.Origin, set patch.Set) error
	// Watch does the same for what a command that is about to start will change.
	Watch func(ctx context.Context, grant Grant, action RunCommand) (terminal.Changes, error)
	// WatchCopy does the same for a copy, which run makes by a plan that has the grant. It returns what the model should know of that.
	WatchCopy func(ctx context.Context, grant Grant, action CopyFiles, run func(*transfer.Plan) error) (news string, _ error)
	// Streams reads the files, and looks at the ports, of a machine that Step.Place has returned. It cannot write.
	Streams func(environmentID string) transfer.Opener
}

// A Step is what was there when the model was offered the tool. It can only be read.
type Step interface {
	// Place returns the selected environment with that id or, for "", the primary.
	// It waits for one that is connecting, and never picks another.
	Place(ctx context.Context, environmentID string) (*envs.Place, error)
	// Await is Place, but also waits for a config that is pending.
	Await(ctx context.Context, environmentID string) error
	// LoadSkill returns a skill's instructions, and the machine that they are on.
	LoadSkill(ctx context.Context, name string) (environmentID, text string, err error)
}

// A Plan is what a tool makes of a call: an Action and how to carry it out, or
// the Result at once if the call has no side effect.
type Plan struct {
	Action Action
	// Run is called only if the gate allows Action, and again for each retry after a denial.
	// A Result that comes with an error is told to the model before that error.
	Run    func(context.Context, Grant) (Result, error)
	Result Result
}

// answered makes a Plan of a call that is over already.
func answered(result Result, err error) (Plan, error) { return Plan{Result: result}, err }

// showUse shows a call that has no item type of its own.
func (c *Call) showUse(environmentID, title string) {
	c.Card.Show(thread.Item{
		Type: thread.ToolUse, EnvironmentID: environmentID,
		Tool: &thread.ToolCall{Name: c.Name, Title: title, Arguments: c.Arguments},
	})
}
