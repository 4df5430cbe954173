package gate

import (
	"context"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
)

// maxGitFolders bounds the folders whose repository is looked for before a script runs.
// Git in a further one is left to the sandbox, which may deny it.
const maxGitFolders = 32

// prepareGit asks for what the script's git commands need before any of them runs, since git often
// fails in silence or half-way. If no sandbox can give that, it asks nothing and returns the reason.
func (c *gatedCommand) prepareGit(ctx context.Context) (leaveBecause string, err error) {
	if len(c.gitUses) == 0 || c.Place.Config.SandboxMode == sandbox.FullAccess || c.verdict().Forbidden != "" {
		return "", nil
	}
	wanted, leaveBecause, err := c.gitNeeds(ctx)
	if leaveBecause != "" || err != nil {
		return leaveBecause, err
	}
	for i, op := range wanted {
		if ok, err := c.lendConfig(ctx, c.gitPlans[i], op); err != nil {
			return "", fmt.Errorf("not run, because git's config could not be looked at: %w", err)
		} else if !ok {
			return "it changes the repository's config, which the sandbox keeps read-only", nil
		}
		if !c.gitPlans[i].writesHistory {
			continue
		}
		hidden, err := c.orchestrator.hiddenTracked(ctx, c.turn, c.orchestrator.after(c.turn, c.Place, op), op.repository)
		if err != nil {
			return "", fmt.Errorf("not run, because git's index could not be read: %w", err)
		} else if hidden != "" {
			return fmt.Sprintf("git tracks %s, which the sandbox hides, so git would take it for deleted", hidden), nil
		}
	}
	wanted = slices.DeleteFunc(wanted, func(op opening) bool { return !op.git && !op.root })
	for _, op := range wanted {
		if c.verdict().AllowedOutside != "" || !c.orchestrator.suffices(c.turn, c.Place, op) {
			return fmt.Sprintf("it changes the git repository at %s, which this sandbox does not allow", op.top), nil
		}
	}
	for _, op := range wanted {
		because := "it writes the repository"
		if op.root {
			because = "it may change files anywhere in the repository"
		}
		if err := c.open(ctx, op, because); err != nil {
			return "", err
		}
	}
	return "", nil
}

// gitNeeds returns what the script lacks in each repository that it writes, which may be nothing.
func (c *gatedCommand) gitNeeds(ctx context.Context) (wanted []opening, leaveBecause string, err error) {
	here := *c.Place
	here.Cwd = c.Cwd
	found := map[machine.Path]*repository{}
	for _, use := range c.gitUses {
		if use.Beyond != "" {
			return nil, fmt.Sprintf("`git %s` %s, which no sandbox allows", use.Verb, use.Beyond), nil
		}
		dir := here.Resolve(use.Dir)
		if _, known := found[dir]; !known && len(found) < maxGitFolders {
			if found[dir], err = c.repositoryAt(ctx, dir); err != nil {
				return nil, "", fmt.Errorf("not run, because its repository could not be looked for: %w", err)
			}
		}
		r := found[dir]
		if r == nil {
			continue
		}
		if tree := dir.Resolve(use.Worktree); use.Worktree != "" && (use.Worktree[0] == '~' || !r.canWrite(c.Place, tree)) {
			return nil, fmt.Sprintf("it puts a worktree at %s, outside the writable folders", use.Worktree), nil
		}
		i := slices.IndexFunc(wanted, func(op opening) bool { return op.top == r.top })
		if i < 0 {
			i, wanted = len(wanted), append(wanted, opening{repository: r})
			c.gitPlans = append(c.gitPlans, gitPlan{repository: r})
		}
		if use.OldWorktree != "" {
			if made, err := c.madeWorktree(ctx, c.gitPlans[i], dir.Resolve(use.OldWorktree)); !made {
				return nil, "it moves or removes a worktree that no sandboxed command has made", err
			}
		}
		c.gitPlans[i].add(use, dir)
		wanted[i].git = wanted[i].git || !use.OnlyFiles && !r.canCommit(c.Place)
		wanted[i].root = wanted[i].root || use.Files && !r.canWrite(c.Place, r.top)
	}
	return wanted, "", nil
}

// madeWorktree reports whether this command or an earlier one has added a worktree. The sandbox keeps all others in place.
func (c *gatedCommand) madeWorktree(ctx context.Context, plan gitPlan, dir machine.Path) (bool, error) {
	if plan.fresh || slices.ContainsFunc(plan.worktrees, func(added gitPlan) bool { return added.into == dir }) {
		return true, nil
	}
	files, err := finderAt(c.turn, c.Place).files.Read(ctx, []machine.Path{dir}, 0, c.Place.Profile)
	if err != nil {
		return false, fmt.Errorf("not run, because its worktree could not be looked at: %w", err)
	}
	return files[0].Fresh || plan.unprotected(c.Place), nil
}

// repositoryAt spares the round trip where an earlier command has found a repository that is open.
func (c *gatedCommand) repositoryAt(ctx context.Context, dir machine.Path) (*repository, error) {
	o, key := c.orchestrator, machineFolder{c.turn.Machine(c.Place.ID), dir}
	o.mu.Lock()
	r := o.repositories[key]
	o.mu.Unlock()
	if r != nil && r.canCommit(c.Place) {
		return r, nil
	}
	r, err := finderAt(c.turn, c.Place).find(ctx, dir)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.repositories[key] = r
	return r, err
}

// escalatesNeedlessly reports whether the model asks to leave the sandbox for git that an
// opening serves as well. It is believed once the same script has failed inside, or to finish what was blocked.
func (c *gatedCommand) escalatesNeedlessly() bool {
	if c.Place.Config.SandboxMode != sandbox.WorkspaceWrite || !c.script.OnlyGit() ||
		slices.ContainsFunc(c.gitUses, func(use policy.GitUse) bool { return use.Remote }) {
		return false
	}
	o := c.orchestrator
	o.mu.Lock()
	defer o.mu.Unlock()
	finishes := o.unfinishedGit[c.turn.Machine(c.Place.ID)]
	delete(o.unfinishedGit, c.turn.Machine(c.Place.ID))
	return !finishes && !o.failedGit[c.identity()]
}

func (c *gatedCommand) noteFailure() {
	if o := c.orchestrator; c.script.OnlyGit() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.failedGit[c.identity()] = true
	}
}

// leaveUnfinished is for git that was blocked when it may have done a part of its work.
// It returns what the model is told in place of a retry.
func (c *gatedCommand) leaveUnfinished(d *denial) string {
	o := c.orchestrator
	o.mu.Lock()
	o.unfinishedGit[c.turn.Machine(c.Place.ID)] = true
	o.mu.Unlock()
	if sandbox.BlockedGitWrite(d.output) == "" { // the user has been warned of those
		o.thread.Warn(visibleLine(fmt.Sprintf("A command with git in it may have stopped half-way on %s, and was not run again: %s", c.Place.ID, d.cause)))
	}
	return termtext.Capitalised(sentence(d.cause.Error())) + " Git may have done a part of its work, so do not repeat the command as it is. " +
		"Look at `git status` and `git stash list`, then run only what is left, with require_escalated if it needs that."
}

// identity is the grant for this very command in the sandbox.
func (c *gatedCommand) identity() threadGrant {
	return threadGrant{kind: thread.CommandApproval, machine: c.turn.Machine(c.Place.ID), cwd: c.Cwd, subject: c.Shell + "\x00" + c.Script}
}
