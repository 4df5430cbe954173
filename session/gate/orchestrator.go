// Package gate holds the Orchestrator, which every side effect passes: exec policy,
// approval, the choice of sandbox, and after a denial the offer to leave it.
// Each kind of action has a file that says how it is judged.
package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// ErrInterrupted means that an action was withdrawn before it was decided.
var ErrInterrupted = errors.New("not run: the user interrupted the turn")

// A Turn is the frozen turn that an action is judged under.
type Turn struct {
	Ref thread.TurnRef
	settings.Version
	Environments *settings.TurnEnvironmentSnapshot

	// Ctx ends with the turn, and Cancel interrupts it.
	Ctx    context.Context
	Cancel func()
	// Asking is called when the turn begins to wait for the user.
	Asking func() (answered func())
	// Hooks may be nil.
	Hooks Hooks
	// Parent is set in a subagent's turn.
	Parent *Turn
}

// A Thread is what the Orchestrator needs beyond one turn.
type Thread interface {
	Asker
	// Record stores a decision before its action runs. Between turns, turnID is empty.
	Record(turnID string, decision rollout.Decision) error
	// Current returns the running turn, if any, and the settings of the next.
	Current() (*Turn, settings.Version)
	Warn(message string)
}

// An Orchestrator judges the actions of one thread. It is safe for concurrent use.
type Orchestrator struct {
	thread Thread
	*memory
}

// memory is what a thread shares with its subagents.
type memory struct {
	mu      sync.Mutex // guards the rest
	granted map[threadGrant]bool
	open    map[*approvalRequest]context.CancelFunc // withdraws the question
	// saved holds the rules that the user has saved since savedAfter was read.
	saved      map[string][]policy.Grant // by environment
	savedAfter *settings.Setup

	repositories  map[machineFolder]*repository // as last found from each folder
	declinedRoots map[machineFolder]bool
	hiddenInGit   map[trackedCheck]machine.Path
	failedGit     map[threadGrant]bool    // scripts of git commands that have failed in the sandbox
	unfinishedGit map[policy.Machine]bool // where the sandbox has just stopped git half-way
}

// New returns an Orchestrator that has granted nothing yet.
func New(thread Thread) *Orchestrator {
	return &Orchestrator{thread, &memory{
		granted: map[threadGrant]bool{}, open: map[*approvalRequest]context.CancelFunc{},
		repositories: map[machineFolder]*repository{}, declinedRoots: map[machineFolder]bool{},
		hiddenInGit: map[trackedCheck]machine.Path{}, failedGit: map[threadGrant]bool{}, unfinishedGit: map[policy.Machine]bool{},
	}}
}

// Grants are what the user has allowed "for this thread".
type Grants struct{ granted map[threadGrant]bool }

// Grants returns those given so far, and whether there are any.
func (o *Orchestrator) Grants() (_ Grants, given bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return Grants{maps.Clone(o.granted)}, len(o.granted) > 0
}

// Restore gives a thread that is opened again the Grants that it had.
func (o *Orchestrator) Restore(earlier Grants) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.Copy(o.granted, earlier.granted)
}

// Pass judges the action of an item, records the decision and, if the action may go ahead,
// calls run. If that returns tool.ErrSandboxDenied, Pass may call it again, with more rights.
// It returns run's last error, or a *tool.Refusal.
func (o *Orchestrator) Pass(ctx context.Context, t *Turn, itemID string, action tool.Action, run func(tool.Grant) error) error {
	switch action := action.(type) {
	case tool.RunCommand:
		return o.runCommand(ctx, t, itemID, action, run)
	case tool.TypeInput:
		return o.typeInput(ctx, t, itemID, action, run)
	case tool.EditFiles:
		var err error
		if action.Place, err = o.openForPatch(ctx, t, itemID, action); err != nil {
			return err
		}
		return o.editFiles(ctx, t, itemID, action, run)
	case tool.CopyFiles:
		return o.copyFiles(ctx, t, itemID, action, run)
	case tool.ForwardPort:
		return o.forwardPort(ctx, t, itemID, action, run)
	case tool.ReadCredential:
		return o.readCredential(ctx, t, itemID, action, run)
	case tool.FetchPage:
		return o.fetchPage(ctx, t, itemID, action, run)
	case tool.SearchWeb:
		return o.searchWeb(ctx, t, itemID, action, run)
	case tool.CallMCP:
		return o.callMCP(ctx, t, itemID, action, run)
	case tool.SpawnAgent:
		return o.spawnAgent(ctx, t, itemID, action, run)
	case tool.AskUser:
		return o.askUser(ctx, t, itemID, action, run)
	case tool.CallEditor:
		return o.callEditor(ctx, t, itemID, action, run)
	default:
		return &tool.Refusal{Reason: fmt.Sprintf("Refused: %T is not an action that can be allowed.", action)}
	}
}
