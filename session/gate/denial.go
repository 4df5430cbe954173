package gate

import (
	"context"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A denial is a run that the sandbox seems to have spoilt.
type denial struct {
	cause  error // wraps tool.ErrSandboxDenied
	output string
}

// gitComplaint returns the line in which git says that it lacked something that a sandbox withholds.
// The executor does not know these words, and does not look at all if a pipe hides git's exit code.
func gitComplaint(output string) string {
	// Having deleted a branch, git only warns that it could not tidy the config.
	onlyWarns := strings.Contains(strings.ToLower(output), "warning: update of config-file failed")
	for line := range strings.Lines(output) {
		says := func(starts ...string) bool {
			return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(line, start) })
		}
		switch {
		case says("error: could not write config file", "error: could not lock config file"):
			if onlyWarns {
				continue
			}
		case says("error: gpg failed to sign", "error: unable to sign", "fatal: failed to write commit object"):
		case says("ssh: ", "Host key verification failed", "fatal: could not read Username"), strings.Contains(line, ": Permission denied (publickey"):
		case says("error: ", "fatal: ") && (saysDenied(line) || sandbox.SaysBusy(line)):
		default:
			continue
		}
		return strings.TrimSpace(line)
	}
	return ""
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
