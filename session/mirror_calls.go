package session

import (
	"context"
	"fmt"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/mirror"
	"agent-sidecar/session/review"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/tool"
)

// runPlan runs a plan that the gate has allowed. In a mirror, the local changes go first and its own come back.
func (st *stepContext) runPlan(ctx context.Context, call *tool.Call, plan tool.Plan, grant tool.Grant) (tool.Result, error) {
	t := st.turn
	defer t.bringBack(ctx)
	var p *mirroredPlace
	if place, known := t.Environments.KnownPlace(machineUsedBy(plan.Action)); known {
		p = mirrorOf(place)
	}
	if p == nil {
		return plan.Run(ctx, grant)
	}
	ends, err := p.ends()
	if err != nil {
		return tool.Result{}, err
	}
	switch plan.Action.(type) {
	case tool.RunCommand:
		plain := grant
		call.Watch = func(ctx context.Context, _ tool.Grant, action tool.RunCommand) (terminal.Changes, error) {
			return t.watchCommand(ctx, plain, action)
		}
		grant.Env = mirroredMachine{grant.Env, p.link, ends}
	case tool.EditFiles:
		call.Commit = func(ctx context.Context, grant tool.Grant, origin review.Origin, set patch.Set) error {
			return t.editMirror(ctx, p, ends, call.Card.ItemID(), set, func(rest patch.Set) error { return t.commitEdit(ctx, grant, origin, rest) })
		}
	default:
		if err := p.link.Sync(ctx, ends, nil); err != nil {
			return tool.Result{}, fmt.Errorf("nothing was done: %w", mirror.Behind(ends, err))
		}
	}
	return plan.Run(ctx, grant)
}

// machineUsedBy returns the id of the machine whose files an action needs.
func machineUsedBy(action tool.Action) string {
	if call, ok := action.(tool.CallMCP); ok {
		return call.EnvironmentID
	}
	return machineChangedBy(action)
}

// A mirroredMachine sends the local changes ahead of each command and stream.
type mirroredMachine struct {
	envs.Environment
	link *mirrorLink
	ends *mirror.Ends
}

func (m mirroredMachine) Start(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (process envs.Process, err error) {
	err = m.link.Start(ctx, m.ends, func(lead mirror.Lead) (err error) {
		if cmd.After = lead.PushID; cmd.Watch != nil {
			cmd.Watch.Mirror = &lead.Query
		}
		process, err = m.Environment.Start(ctx, cmd, profile)
		return err
	})
	return process, err
}

// upToDateStreams opens a machine's streams. A mirror has the local changes first.
func (t *turnContext) upToDateStreams(environmentID string) transfer.Opener {
	env := t.Environments.Environment(environmentID)
	if place, known := t.Environments.KnownPlace(environmentID); known && mirrorOf(place) != nil {
		if ends, err := mirrorOf(place).ends(); err == nil { // or the call has failed already
			return mirroredMachine{env, mirrorOf(place).link, ends}
		}
	}
	return env
}

func (m mirroredMachine) OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error) {
	if err := m.link.Sync(ctx, m.ends, nil); err != nil {
		return nil, mirror.Behind(m.ends, err)
	}
	return m.Environment.OpenStream(ctx, kind, params, profile)
}

// editMirror makes an edit of mirrored files here and pushes it, which takes no more round trips than making it there.
// commitThere is for the other files.
func (t *turnContext) editMirror(ctx context.Context, p *mirroredPlace, ends *mirror.Ends, itemID string, set patch.Set, commitThere func(patch.Set) error) error {
	if !t.takesChanges(ends) {
		t.session.mirrors.tellModel(readOnlyNews(ends))
		return commitThere(set)
	}
	edits, err := p.link.Redirect(ctx, ends, set)
	if err == nil && edits.Outdated {
		p.link.expect()
		t.bringBack(ctx)
		edits, err = p.link.Redirect(ctx, ends, set)
	}
	if err != nil {
		return err
	} else if len(edits.Here) == 0 {
		return commitThere(set)
	}
	_, err = t.editHere(ctx, ends, itemID, edits.Root, edits.Here, nil, func(_ patch.Set, write func() error) error { return write() })
	if err != nil {
		return err
	}
	if err := p.link.Sync(ctx, ends, nil); err != nil {
		t.session.tellOfMirror(fmt.Sprintf("The edit was made in %s, and reaches %s before that is next used: %v", ends.Here.Cwd, ends.There.ID, err))
	}
	if len(edits.There) == 0 {
		return nil
	}
	if err := commitThere(edits.There); err != nil {
		return fmt.Errorf("%w: the mirrored files were edited, but not the others: %s", machine.ErrUncertain, err.Error())
	}
	return nil
}
