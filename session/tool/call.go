package tool

import (
	"context"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/review"
	"agent-sidecar/session/terminal"
)

// A Call is one use of a tool, with all that the tool may reach.
type Call struct {
	Name      string
	Arguments string
	Freeform  bool // Arguments is raw input, not JSON
	// Secrets is for a tool that cuts or edits text. Every result is masked anyway.
	Secrets *secret.Masker
	Scope
}

// A Scope is a call's view of the step that advertised its tool.
type Scope interface {
	// Place returns the selected environment with that id or, for "", the primary.
	// It waits for one that is connecting, and never picks another.
	Place(ctx context.Context, environmentID string) (*Place, error)
	// Await is Place, but also waits for a config that is pending.
	Await(ctx context.Context, environmentID string) error

	// LoadSkill returns a skill's instructions, and the machine that they are on.
	LoadSkill(ctx context.Context, name string) (environmentID, text string, err error)

	// Gate takes action through the Orchestrator and, if it may go ahead, calls
	// run. If that returns ErrSandboxDenied, Gate may call it once more, unconfined.
	// It returns run's last error, or a *Refusal.
	Gate(ctx context.Context, action Action, run func(Grant) error) error

	// Commit makes the edits that a Grant allows, so that they can be reviewed and undone.
	Commit(ctx context.Context, grant Grant, origin review.Origin, set patch.Set) error

	// Show puts item in the transcript, as the call's current one. Unless the
	// tool finishes it or calls Launch, it ends with the call and takes its outcome.
	Show(item thread.Item) Item
	ItemID() string
	// Launch starts a process of this turn, which takes over the current item.
	Launch(terminal.Launch) (*terminal.Terminal, error)
	Terminals() *terminal.Table
	// Steered is closed when the user has said something that the model should hear soon.
	Steered() <-chan struct{}
}

// An Item is a running entry of the transcript. Once it is finished, its methods do nothing.
type Item interface {
	Append(text string)
	Update(change func(*thread.Item))
	// Finish completes the item. Its status is Completed unless change says otherwise.
	Finish(change func(*thread.Item))
}

// A Place is a selected environment that is ready for work, under one turn's rules.
type Place struct {
	ID   string
	Info machine.Info
	Cwd  machine.Path
	// Config is the selection's, with the thread's values filled in.
	Config thread.EnvironmentConfig
	// Profile is what Config means on this machine.
	Profile sandbox.Profile
	Files   Reader
}

// A Reader is the part of a file system that needs no Grant.
type Reader interface {
	Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error)
	Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) ([]machine.Entry, bool, error)
}

// showUse shows a call that has no item type of its own.
func (c *Call) showUse(environmentID, title string) {
	c.Show(thread.Item{
		Type: thread.ToolUse, EnvironmentID: environmentID,
		Tool: &thread.ToolCall{Name: c.Name, Title: title, Arguments: c.Arguments},
	})
}
