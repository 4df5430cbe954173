package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/tool"
)

// A denial is a run that the sandbox seems to have spoilt.
type denial struct {
	cause  error // wraps tool.ErrSandboxDenied
	output string
}

// gitComplaint returns the line in which git says that it lacked something that a sandbox withholds.
// The executor does not know these words, and does not look at all if a pipe hides git's exit code.
func gitComplaint(output string) string {
	return cmp.Or(loginComplaint(output), sandbox.BlockedGitWrite(output), firstLine(output, func(line string) bool {
		return startsWith(line, "error: gpg failed to sign", "error: unable to sign", "fatal: failed to write commit object") ||
			startsWith(line, "error: ", "fatal: ") && (saysDenied(line) || sandbox.SaysBusy(line))
	}))
}

// loginComplaint is the gitComplaint of a remote that takes ssh or a login.
func loginComplaint(output string) string {
	return firstLine(output, func(line string) bool {
		return startsWith(line, "ssh: ", "Host key verification failed", "fatal: could not read Username") || strings.Contains(line, ": Permission denied (publickey")
	})
}

func firstLine(output string, fits func(string) bool) string {
	for line := range strings.Lines(output) {
		if fits(line) {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

func startsWith(line string, starts ...string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(line, start) })
}

// mayBeDenied is false once a host was refused, which is not to be reached another way.
func (c *gatedCommand) mayBeDenied() bool { return c.Place.Profile.Confines() && c.dials.notes() == "" }

// denialIn returns nil unless the sandbox seems to have spoilt the run.
func (c *gatedCommand) denialIn(exit machine.Exit, output string) *denial {
	var line string
	switch {
	case !c.mayBeDenied():
	case exit.SandboxDenied:
		line = sandbox.Evidence(output)
	case len(c.gitUses) > 0 || exit.Code != 0 && !c.script.ReadOnly():
		line = gitComplaint(output)
	}
	if line == "" {
		return nil
	}
	return &denial{cause: fmt.Errorf("%w: %.300s", tool.ErrSandboxDenied, line), output: output}
}

// mayRepeat reports whether a second run would find git's work where the first one did.
func (c *gatedCommand) mayRepeat(d *denial) bool {
	return c.script.Repeatable() && !sandbox.SaysGitLeftFile(d.output)
}

// remedy returns an opening of the command's repository that would have let it write what it was denied.
func (c *gatedCommand) remedy(ctx context.Context, d *denial) (op opening, ok bool) {
	o, place := c.orchestrator, c.Place
	if !place.Profile.Writes() || c.verdict().AllowedOutside != "" || !slices.ContainsFunc(strings.Split(d.output, "\n"), saysDenied) {
		return op, false
	}
	r, err := finderAt(c.turn, place).find(ctx, c.Cwd)
	if err != nil || r == nil {
		return op, false // leaving the sandbox is still on offer
	}
	cwd := c.Cwd
	if place.Cwd.Contains(cwd) {
		cwd = r.placeCwd.Resolve(cwd.RelativeTo(place.Cwd))
	}
	op.repository = r
	var paths []machine.Path
	for _, name := range deniedNames(d.output, r.top) {
		path := cwd.Resolve(name)
		if strings.HasPrefix(name, ".git/") { // git moves to the top before it works
			path = r.top.Resolve(name)
		}
		switch inGit, control := r.inGitDir(path); {
		case control:
			return op, false
		case inGit && !r.canCommit(place):
			op.git, paths = true, append(paths, path)
		case !inGit && !r.canWrite(place, path):
			op.root, paths = true, append(paths, path)
		}
	}
	if len(paths) == 0 || op.root && o.rootDeclined(c.turn, place, r) || !o.suffices(c.turn, place, op, paths...) {
		return op, false
	} else if !op.git {
		return op, true
	}
	hidden, err := o.hiddenTracked(ctx, c.turn, o.after(c.turn, place, op), r)
	return op, hidden == "" && err == nil
}

func saysDenied(line string) bool { return sandbox.SaysReadOnly(line) || sandbox.SaysRefused(line) }

// deniedNames returns, for each complaint of a denied file, the path that was named last before
// its end. Some programs, such as cargo, give the cause a few lines below the path.
func deniedNames(output string, top machine.Path) (names []string) {
	const reach, space = 4, "\x00"
	output = strings.ReplaceAll(output, string(top), strings.ReplaceAll(string(top), " ", space))
	name, named := "", 0
	for i, line := range strings.Split(output, "\n") {
		words := strings.Fields(line)
		for j, word := range words {
			isProgram := j == 0 && len(words) > 3 && strings.HasSuffix(word, ":") // as in "/bin/sh: 1: cannot create"
			if strings.Contains(word, "/") && !isProgram {
				name, named = strings.Trim(word, "'\"`‘’()[]:,"), i
			}
		}
		if name != "" && i-named <= reach && saysDenied(line) {
			names = append(names, strings.ReplaceAll(name, space, " "))
		}
	}
	return names
}
