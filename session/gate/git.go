package gate

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
)

const (
	// maxGitFolders bounds the folders whose repository is looked for before a script runs.
	// Git in a further one is asked about once it has been denied.
	maxGitFolders = 32
	maxPackedRefs = 16 << 20
)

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
	for _, op := range wanted {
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
		if !r.unprotected(c.Place) && (use.Config || c.setsUpstream(ctx, r, use)) {
			return nil, fmt.Sprintf("this `git %s` changes the repository's config, which the sandbox keeps read-only", use.Verb), nil
		}
		i := slices.IndexFunc(wanted, func(op opening) bool { return op.top == r.top })
		if i < 0 {
			i, wanted = len(wanted), append(wanted, opening{repository: r, git: !r.canCommit(c.Place)})
		}
		wanted[i].root = wanted[i].root || use.Files && !r.canWrite(c.Place, r.top)
	}
	return wanted, "", nil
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

// setsUpstream reports whether git would make a branch that tracks a remote's.
// A wrong no costs little: git then complains of its config, which counts as a denial.
func (c *gatedCommand) setsUpstream(ctx context.Context, r *repository, use policy.GitUse) bool {
	var refs []string
	switch {
	case use.StartPoint != "":
		refs = []string{"refs/heads/" + use.StartPoint, "refs/remotes/" + use.StartPoint}
	case use.SwitchesTo != "":
		refs = []string{"refs/heads/" + use.SwitchesTo, "refs/remotes/origin/" + use.SwitchesTo, "refs/remotes/upstream/" + use.SwitchesTo}
	default:
		return false
	}
	paths := []machine.Path{r.gitDirs[0].Resolve("packed-refs")}
	for _, ref := range refs {
		paths = append(paths, r.gitDirs[0].Resolve(ref))
	}
	files, err := finderAt(c.turn, c.Place).files.Read(ctx, paths, maxPackedRefs, c.Place.Profile)
	if err != nil {
		return false
	}
	for i, ref := range refs {
		if files[1+i].Kind == machine.Regular || bytes.Contains(files[0].Data, []byte(" "+ref+"\n")) {
			return i > 0 // a local branch of that name comes first
		}
	}
	return false
}

// escalatesNeedlessly reports whether the model asks to leave the sandbox for git that an
// opening serves as well. It is believed once the same script has failed inside.
func (c *gatedCommand) escalatesNeedlessly() bool {
	if c.Place.Config.SandboxMode != sandbox.WorkspaceWrite || !c.script.OnlyGit() ||
		slices.ContainsFunc(c.gitUses, func(use policy.GitUse) bool { return use.Remote }) {
		return false
	}
	o := c.orchestrator
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.failedGit[c.identity()]
}

func (c *gatedCommand) noteFailure() {
	if o := c.orchestrator; c.script.OnlyGit() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.failedGit[c.identity()] = true
	}
}

// identity is the grant for this very command in the sandbox.
func (c *gatedCommand) identity() threadGrant {
	return threadGrant{kind: thread.CommandApproval, machine: c.turn.Machine(c.Place.ID), cwd: c.Cwd, subject: c.Shell + "\x00" + c.Script}
}
