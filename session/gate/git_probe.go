package gate

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/policy"
)

//go:embed git_probe.sh
var gitProbe string

const (
	// maxProbeOutput bounds what is kept of each of the probe's streams.
	maxProbeOutput = 16 << 20
	// maxProbedFiles is how many files the machine is asked about. Those with a setting's name come first.
	maxProbedFiles = 2000
	// maxNamedFiles is how many a question names.
	maxNamedFiles = 100
)

// A gitPlan is what a script's git commands do in one repository, in order.
type gitPlan struct {
	*repository
	steps             []plannedStep
	config            policy.ConfigChange
	writesHistory     bool
	updatesSubmodules bool
	// worktrees has a plan for each one that the script adds, whose files go to the folder into.
	worktrees []gitPlan
	into      machine.Path
}

func (p *gitPlan) add(use policy.GitUse, dir machine.Path) {
	p.config, p.writesHistory = max(p.config, use.Config), p.writesHistory || !use.OnlyFiles
	p.updatesSubmodules = p.updatesSubmodules || use.Verb == "submodule"
	var steps []plannedStep
	for _, step := range use.Steps {
		steps = append(steps, plannedStep{step, dir})
	}
	if use.Worktree == "" || use.OldWorktree != "" {
		p.steps = append(p.steps, steps...)
	} else {
		p.worktrees = append(p.worktrees, gitPlan{repository: p.repository, steps: steps, into: dir.Resolve(use.Worktree)})
	}
}

type plannedStep struct {
	policy.GitStep
	dir machine.Path
}

// relevant leaves out the steps after the last one that writes files.
func (p gitPlan) relevant() []plannedStep {
	steps := p.steps
	for len(steps) > 0 && steps[len(steps)-1].Prepares() {
		steps = steps[:len(steps)-1]
	}
	return steps
}

func (p gitPlan) fetches() bool { return slices.ContainsFunc(p.relevant(), plannedStep.Fetches) }

// forecastFiles finds the files that run unasked and that the script's git would write. Git would
// fail half-way on those. If the sandbox lacks something else that git needs, it returns the reason.
func (c *gatedCommand) forecastFiles(ctx context.Context, env envs.Environment) (leaveBecause string, err error) {
	var plans []gitPlan
	for _, plan := range c.gitPlans {
		plans = append(append(plans, plan), plan.worktrees...)
	}
	for _, plan := range plans {
		isClone := plan.fresh && !plan.holdsRoot(c.Place) // a command has made it, and may write all of it
		if isClone || len(plan.relevant()) == 0 {
			continue
		}
		names, complaints, err := c.probe(ctx, env, plan)
		if err != nil {
			return "", fmt.Errorf("not run, because it could not be checked which files git would write: %w", err)
		}
		if line := loginComplaint(complaints); line != "" && c.dials.notes() == "" {
			return fmt.Sprintf("git cannot reach its remote from the sandbox: %.300s", line), nil
		}
		files, err := env.Files().Read(ctx, plan.candidates(names), 0, c.Place.Profile)
		if err != nil {
			return "", fmt.Errorf("not run, because the files that git would write could not be checked: %w", err)
		}
		for _, file := range files {
			if file.Guarded {
				c.guarded = append(c.guarded, cmp.Or(plan.into, plan.top).Resolve("./"+file.Path.RelativeTo(plan.top)))
			}
		}
	}
	switch {
	case len(c.guarded) > maxNamedFiles:
		return fmt.Sprintf("git would change over %d files that your tools run by themselves, such as %q", maxNamedFiles, c.guarded[0]), nil
	case len(c.guarded) > 0 && c.verdict().AllowedOutside != "":
		return c.guardedConcern(), nil
	}
	return "", nil
}

// candidates returns the files of the working tree that are worth asking the machine about.
func (p gitPlan) candidates(names string) []machine.Path {
	var named, others []machine.Path
	for _, name := range slices.Compact(slices.Sorted(strings.SplitSeq(names, "\x00"))) {
		path := p.top.Resolve("./" + strings.TrimLeft(name, "\n"))
		switch {
		case path == p.top || !p.top.Contains(path) || sandbox.InsideGit(path.RelativeTo(p.top)):
		case sandbox.NamesSetting(path.RelativeTo(p.top)):
			named = append(named, path)
		default:
			others = append(others, path)
		}
	}
	// Hooks and included configs tend to lie near the top.
	slices.SortStableFunc(others, func(a, b machine.Path) int { return strings.Count(string(a), "/") - strings.Count(string(b), "/") })
	all := slices.Concat(named, others)
	return all[:min(len(all), maxProbedFiles)]
}

// probe runs confined, since git starts the programs that a repository's config names.
func (c *gatedCommand) probe(ctx context.Context, env envs.Environment, plan gitPlan) (stdout, stderr string, err error) {
	script, steps := gitProbe, plan.relevant()
	for _, step := range steps {
		script += fmt.Sprintf("cd %s && %s\n", shellWords(string(step.dir)), shellWords(step.GitStep...))
	}
	profile := c.Place.Profile
	profile.Writable, profile.DefaultRoot, profile.Caches = nil, "", false
	if plan.fetches() {
		profile = profile.Granting(plan.gitDirs[0].Resolve("objects"))
	}
	process, err := env.Start(ctx, machine.Command{
		Argv: []string{"/bin/sh", "-c", script}, Cwd: plan.top, EnvPolicy: c.Place.Config.EnvPolicy, Login: c.Place.Config.LoginShell,
	}, profile)
	if err != nil {
		return "", "", err
	}
	detached := context.WithoutCancel(ctx) // its events have to be read to the end
	defer context.AfterFunc(ctx, func() { _ = process.Terminate(detached) })()
	output := map[machine.Stream][]byte{}
	for {
		switch event, err := process.Next(detached); {
		case errors.Is(err, io.EOF):
			return string(output[machine.Stdout]), string(output[machine.Stderr]), ctx.Err()
		case err != nil:
			return "", "", err
		case event.Dial != nil:
			_ = process.AnswerDial(detached, event.Dial.ID, c.dials.decide(ctx, *event.Dial)) // if it is lost, so is the process
		case len(output[event.Stream]) < maxProbeOutput:
			output[event.Stream] = append(output[event.Stream], event.Data...)
		}
	}
}

func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// guardedConcern is empty if git writes no file that runs unasked.
func (c *gatedCommand) guardedConcern() string {
	if len(c.guarded) == 0 {
		return ""
	}
	names := make([]string, len(c.guarded))
	for i, path := range c.guarded {
		names[i] = fmt.Sprintf("%q", path.RelativeTo(c.Place.Cwd))
	}
	return "git would change " + strings.Join(names, ", ") + ", which your tools can run by themselves, outside the sandbox"
}
