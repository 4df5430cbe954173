package tool

import (
	"context"
	"errors"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/web"
)

// An Action is a side effect that a tool wants to have.
type Action interface{ isAction() }

// RunCommand runs a shell script.
type RunCommand struct {
	Place  *envs.Place
	Cwd    machine.Path
	Shell  string // the program that reads Script; the model may have chosen it
	Script string
	// Detach makes it a job, which outlives the sidecar.
	Detach bool
	// IsHook means that the model did not ask for it.
	IsHook bool

	// The model may ask to leave the sandbox, say why, and suggest a rule to save.
	Escalate      bool
	Justification string
	PrefixRule    []string
}

// TypeInput writes to a running command.
type TypeInput struct {
	Place    *envs.Place
	Terminal *terminal.Terminal
	Text     string
}

// EditFiles commits a change set.
type EditFiles struct {
	Place   *envs.Place
	Changes []thread.FileChange
	// Paths are all that would be written or removed, with links resolved.
	Paths []machine.Path
	// Concern, if set, is why it needs approval wherever there is a sandbox.
	Concern string
	// ByUser means that the user has asked for it, and so has opened Place's roots.
	ByUser bool
}

// CopyFiles copies a file or a folder to Place.
type CopyFiles struct {
	Place *envs.Place
	Plan  *transfer.Plan
	// Roots are those of Place, with links resolved.
	Roots []machine.Path
	// Secret means that it sends a secret file to another machine.
	Secret bool
}

// OutsideWorkspace is why the index does not cover a copy's path that is not InWorkspace.
const OutsideWorkspace = "it is outside the workspace"

// InWorkspace reports whether path is below one of the Roots.
func (c CopyFiles) InWorkspace(path machine.Path) bool {
	return slices.ContainsFunc(c.Roots, func(root machine.Path) bool { return root.Contains(path) })
}

// ReadCredential shows the model a file in a credential store.
type ReadCredential struct {
	Place *envs.Place
	Path  machine.Path // with links resolved
}

// CallMCP calls a tool of an MCP server.
type CallMCP struct {
	EnvironmentID string // where the server runs; local for one reached by URL
	Server, Tool  string
	Arguments     string
	ReadOnly      bool   // by the server's own account
	ApprovalMode  string // from the server's config: auto (or empty), prompt or approve
}

// CallEditor calls a dynamic tool.
type CallEditor struct {
	Tool     string
	ReadOnly bool // by the editor's own account
}

func (CallEditor) isAction()     {}
func (RunCommand) isAction()     {}
func (TypeInput) isAction()      {}
func (CopyFiles) isAction()      {}
func (EditFiles) isAction()      {}
func (ReadCredential) isAction() {}
func (CallMCP) isAction()        {}

// A Grant is the Orchestrator's leave to carry out an Action, and the means.
type Grant struct {
	Env     envs.Environment
	Profile sandbox.Profile
	// Place is a command's, with the roots that the user has added while deciding on it.
	Place *envs.Place
	// Writes means that a command may change files.
	Writes bool
	// Hunks, unless nil, are the only hunks that the user accepted.
	Hunks []int
	// Reply is what the user has answered to a question.
	Reply string
	// Dial decides whether a confined command may reach a host.
	Dial func(context.Context, machine.Dial) bool
	// Hosts returns those that it may reach without a question. It is set along with Dial.
	Hosts func() machine.Hosts
	// Web says where a fetch may go.
	Web web.Leave
	// Notes, if set, returns what the model should know of the gate's decisions so far.
	Notes func() string
	// Ended, if set, is told of a command that exits within its call.
	Ended func(exit machine.Exit, output string)
}

// ErrSandboxDenied tells the gate that the sandbox seems to have made an Action fail.
var ErrSandboxDenied = errors.New("the sandbox seems to have blocked it")

// A Refusal is an Action that the user or a rule did not allow. Its text is for the model.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }
