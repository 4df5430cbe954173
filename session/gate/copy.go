package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

const (
	// maxOverwrittenBytes is what one checkpoint holds, counting each file before and after.
	maxOverwrittenBytes = 512 << 20
	maxReasons          = 3
	maxListedPaths      = 100
)

// copyFiles judges a copy as a patch of the same paths, and also by what it sends away and what it destroys.
func (o *Orchestrator) copyFiles(ctx context.Context, t *Turn, itemID string, a tool.CopyFiles, run func(tool.Grant) error) error {
	c := copyRequest{CopyFiles: a, written: a.Plan.Written(), profile: a.Place.Profile}
	obstacle, err := checkWrites(ctx, a.Place, c.written)
	if err != nil {
		return err
	} else if obstacle != nil {
		c.obstacles = []string{obstacle.Error()}
		c.widen()
	}
	c.noteRepositories()
	if c.loss, err = copyLoss(ctx, t, a); err != nil {
		return err
	}
	for {
		if _, err := o.settle(ctx, c.request(t, itemID)); err != nil {
			return err
		}
		err := run(tool.Grant{Env: t.Environments.Environment(a.Place.ID), Profile: c.profile})
		if !errors.Is(err, sandbox.ErrTrigger) || !c.admit(err) {
			return err
		}
	}
}

type copyRequest struct {
	tool.CopyFiles
	written []machine.Path
	loss    string // why undo may not be able to take it back

	// profile is the place's, widened by the opened paths, for which obstacles are the reasons.
	profile   sandbox.Profile
	opened    []machine.Path
	obstacles []string
}

// widen opens the uppermost paths that the profile would refuse. The machine writes only what the plan lists below them.
func (c *copyRequest) widen() {
	for _, entry := range c.Plan.Entries {
		path := entry.Name.In(c.Plan.To.Path)
		if err := c.profile.CheckWrite(path); err != nil {
			c.open(path)
			if entry.Name != transfer.Top && !slices.Contains(c.obstacles, err.Error()) {
				c.obstacles = append(c.obstacles, err.Error())
			}
		}
	}
}

// noteRepositories finds git folders by their content. The machine judges each path by what
// is there already, so it would not see one that arrives whole under another name than .git.
func (c *copyRequest) noteRepositories() {
	if !c.profile.Confines() {
		return
	}
	names := map[string]bool{}
	for _, entry := range c.Plan.Entries {
		names[strings.ToLower(string(entry.Name))] = true
	}
	for _, entry := range c.Plan.Entries {
		has := func(child string) bool { return names[strings.ToLower(string(entry.Name.Join(child)))] }
		if entry.Kind == transfer.Folder && has("HEAD") && (has("objects") || has("commondir")) && !sandbox.InsideGit(string(entry.Name)) {
			path := entry.Name.In(c.Plan.To.Path)
			c.open(path)
			c.obstacles = append(c.obstacles, fmt.Sprintf("%s is a git folder, whose config can make git run programs outside the sandbox", path))
		}
	}
}

func (c *copyRequest) open(path machine.Path) {
	c.profile, c.opened = c.profile.Granting(path), append(c.opened, path)
}

// admit opens the path that the machine has refused, which only it knew to be a trigger. It reports whether that is a new one.
func (c *copyRequest) admit(refusal error) bool {
	for _, path := range slices.Backward(c.written) {
		if strings.Contains(refusal.Error(), ": "+string(path)+" ") && !slices.Contains(c.opened, path) {
			reason, _, _ := strings.Cut(refusal.Error(), "\n")
			c.open(path)
			c.obstacles = slices.Insert(c.obstacles, 0, reason)
			return true
		}
	}
	return false
}

func (c *copyRequest) request(t *Turn, itemID string) *approvalRequest {
	place, plan := c.Place, c.Plan
	var reasons []string
	if c.Secret {
		reasons = append(reasons, fmt.Sprintf("it sends a file that may hold secrets from %s to %s", plan.From.Machine.ID(), place.ID))
	}
	if c.loss != "" {
		reasons = append(reasons, c.loss)
	}
	p := &approvalRequest{
		turn: t, confined: len(c.opened) == 0 && place.Profile.Confines(), subject: plan.From.String() + "\n" + plan.To.String(),
		question: thread.Approval{
			ItemID: itemID, Kind: thread.CopyApproval, EnvironmentID: place.ID, Cwd: place.Cwd, Command: c.describe(),
			Title: fmt.Sprintf("Copy this from %s to %s?", plan.From.Machine.ID(), place.ID),
		},
	}
	if len(reasons) == 0 { // the others are asked each time
		for _, path := range append([]machine.Path{plan.To.Path}, c.opened...) {
			p.grants = append(p.grants, threadGrant{kind: thread.CopyApproval, machine: t.Machine(place.ID), subject: string(path), outside: !p.confined})
		}
	}
	reasons = append(reasons, abridged(c.obstacles, maxReasons)...)
	hidden := firstError(c.written, place.Profile.CheckRead)
	p.judge = func() decision {
		switch {
		case hidden != nil:
			return refused(byPolicy, hidden.Error())
		case t.Planning():
			return refused(byPolicy, planModeReason)
		case len(reasons) > 0:
			return needsApproval(strings.Join(reasons, "; "))
		case t.Settings.ApprovalPolicy == thread.Untrusted:
			return needsApproval(untrustedReason)
		default:
			return allowed(byPolicy, modeReason(place))
		}
	}
	return p
}

// describe says what the user is asked to allow, a fact to a line.
func (c *copyRequest) describe() string {
	lines := []string{"from " + c.Plan.From.String(), "to   " + c.Plan.To.String(), c.Plan.Summary()}
	var protected, replaced []string
	for _, path := range c.opened {
		if path != c.Plan.To.Path {
			protected = append(protected, "writes the protected "+path.RelativeTo(c.Plan.To.Path))
		}
	}
	for _, entry := range c.Plan.Entries {
		if entry.Replaces != "" {
			replaced = append(replaced, "replaces "+entry.Name.In(c.Plan.To.Path).RelativeTo(c.Place.Cwd))
		}
	}
	lines = slices.Concat(lines, abridged(protected, maxListedPaths), abridged(replaced, maxListedPaths))
	for i, line := range lines {
		lines[i] = visibleLine(line) // a name may hold a line end
	}
	return strings.Join(lines, "\n")
}

func abridged(lines []string, limit int) []string {
	if len(lines) <= limit {
		return lines
	}
	return append(slices.Clone(lines[:limit]), fmt.Sprintf("and %d more", len(lines)-limit))
}

// copyLoss says which file a copy overwrites whose old version only its machine's shelf would keep, or nothing.
func copyLoss(ctx context.Context, t *Turn, a tool.CopyFiles) (string, error) {
	if t.FullAccess() {
		return "", nil
	}
	const loss = "it overwrites %q, which undo can bring back for a week at most, because %s"
	var paths []machine.Path
	var size int64
	for _, entry := range a.Plan.Entries {
		path := entry.Name.In(a.Plan.To.Path)
		if entry.Replaces == "" || isDisposable(a.Place, path) {
			continue
		} else if !a.InWorkspace(path) {
			return fmt.Sprintf(loss, path, tool.OutsideWorkspace), nil
		}
		paths, size = append(paths, path), size+entry.Size+a.Plan.Existing[entry.Name].Size
	}
	if len(paths) > maxOverwrites || len(paths) > 1 && size > maxOverwrittenBytes {
		return fmt.Sprintf("it overwrites %d files, which may be more than undo can hold", len(paths)), nil
	}
	gaps, err := gapsAt(ctx, t.Environments.Environment(a.Place.ID), a.Place, paths)
	if err != nil {
		return "", fmt.Errorf("not copied, because it could not be checked whether undo covers the files that it overwrites: %w", err)
	} else if len(gaps) == 0 {
		return "", nil
	}
	return fmt.Sprintf(loss, gaps[0].Path.RelativeTo(a.Place.Cwd), gaps[0].Reason), nil
}
