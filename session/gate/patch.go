package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

// editFiles never lifts the sandbox: an approval widens it by the patch's own paths.
func (o *Orchestrator) editFiles(ctx context.Context, t *Turn, itemID string, a tool.EditFiles, run func(tool.Grant) error) error {
	obstacle, err := checkWrites(ctx, a.Place, a.Paths)
	if err != nil {
		return err
	}
	err = o.settleEdit(ctx, t, itemID, a, obstacle, run)
	if obstacle != nil || !errors.Is(err, sandbox.ErrTrigger) {
		return err
	}
	// Only the machine knows a trigger that a link or git's config names. It has changed no file.
	refusal, _, _ := strings.Cut(err.Error(), "\n")
	return o.settleEdit(ctx, t, itemID, a, errors.New(refusal), run)
}

// settleEdit runs an edit once it is allowed. With an obstacle, that takes an approval.
func (o *Orchestrator) settleEdit(ctx context.Context, t *Turn, itemID string, a tool.EditFiles, obstacle error, run func(tool.Grant) error) error {
	place := a.Place
	grant := tool.Grant{Env: t.Environments.Environment(place.ID), Profile: place.Profile}
	if obstacle != nil {
		grant.Profile = place.Profile.Granting(a.Paths...)
	}
	p := &approvalRequest{
		turn: t, confined: obstacle == nil && place.Profile.Confines(),
		question: thread.Approval{
			ItemID: itemID, Kind: thread.PatchApproval, EnvironmentID: place.ID, Cwd: place.Cwd, Changes: a.Changes,
			Title: fmt.Sprintf("Apply this patch on %s?", place.ID),
		},
		judge: func() decision {
			if hidden := firstError(a.Paths, place.Profile.CheckRead); hidden != nil {
				return refused(byPolicy, hidden.Error())
			}
			switch {
			case t.Planning():
				return refused(byPolicy, planModeReason)
			case obstacle != nil:
				return needsApproval(obstacle.Error())
			case a.Concern != "" && place.Profile.Confines():
				return needsApproval(a.Concern)
			case t.Settings.ApprovalPolicy == thread.Untrusted:
				return needsApproval(untrustedReason)
			default:
				return allowed(byPolicy, modeReason(place))
			}
		},
	}
	var names []string
	for _, path := range a.Paths {
		names = append(names, string(path))
		p.grants = append(p.grants, threadGrant{kind: thread.PatchApproval, machine: t.Machine(place.ID), subject: string(path), outside: !p.confined})
	}
	p.subject = strings.Join(names, "\n")

	answer, err := o.settle(ctx, p)
	if err != nil {
		return err
	}
	grant.Hunks = answer.Hunks
	return run(grant)
}

// checkWrites returns what keeps the place's profile from writing the paths, if anything.
func checkWrites(ctx context.Context, place *envs.Place, paths []machine.Path) (obstacle, err error) {
	profile := place.Profile
	if obstacle = firstError(paths, profile.CheckWrite); obstacle == nil || len(profile.Writable) == 0 {
		return obstacle, nil
	}
	// The paths are resolved, so they also miss a root that is reached through a link.
	roots, err := place.Files.Read(ctx, profile.Writable, 0, profile)
	if err != nil {
		return nil, err
	}
	var resolved []machine.Path
	for _, root := range roots {
		if root.Path == profile.DefaultRoot && sandbox.DefaultRoots(root.Resolved, place.Info) == nil {
			continue // it is a link to the home folder
		}
		// A link that a command could have made says nothing.
		if root.Err == nil && !slices.ContainsFunc(profile.Writable, func(other machine.Path) bool { return other.Contains(root.Path.Dir()) }) {
			resolved = append(resolved, root.Resolved)
		}
	}
	return firstError(paths, profile.Granting(resolved...).CheckWrite), nil
}

func firstError(paths []machine.Path, check func(machine.Path) error) error {
	for _, path := range paths {
		if err := check(path); err != nil {
			return err
		}
	}
	return nil
}
