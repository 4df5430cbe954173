// Package loginshell finds the variables that the user has in a terminal. Version
// managers set PATH at the end of files that only an interactive shell reads.
package loginshell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/pty"
)

// Marker is set while the start-up files are read, so that they can skip what is for people only.
const Marker = "AGENT_SIDECAR_READING_SHELL"

// maxOutput bounds the variables together with all that the start-up files print.
const maxOutput = 4 << 20

// disguise makes start-up files do their usual work, less the start of a multiplexer:
// they skip that if they seem to be inside one.
var disguise = map[string]string{Marker: "1", "TERM": "xterm-256color", "TMUX": "/dev/null,0,0", "STY": "0.none", "ZELLIJ": "0"}

// fixed are not the shell's to change. The sandbox is built around HOME and TMPDIR,
// and the rest describe one process.
var fixed = []string{"HOME", "TMPDIR", "SHELL", "PWD", "OLDPWD", "SHLVL", "_", "SSH_AGENT_PID"}

// A Shell is the user's shell, and how to run it.
type Shell struct {
	Program   string
	Variables map[string]string // our own, by name
	// Writable are folders that confined commands may have written. The shell is
	// not confined, so no variable that it gets leads there.
	Writable []machine.Path
	Timeout  time.Duration
}

// Read runs the shell as a terminal would, and returns the variables that it ends up
// with. All that the start-up files have started is ended.
func (s Shell) Read(processes *pty.Supervisor) (map[string]string, error) {
	given := s.safeVariables()
	maps.Copy(given, disguise)
	found, err := s.run(processes, given)
	if err != nil {
		return nil, fmt.Errorf("the start-up files of %s %w", s.Program, err)
	}

	for name, own := range s.Variables {
		value, isSet := found[name]
		if before, wasGiven := given[name]; isSet == wasGiven && value == before {
			found[name] = own // the shell left it alone
		}
	}
	// Ours that the shell lacks go first, so that an active virtualenv stays active.
	theirs := filepath.SplitList(found["PATH"])
	ours := slices.DeleteFunc(filepath.SplitList(s.Variables["PATH"]), func(dir string) bool { return slices.Contains(theirs, dir) })
	found["PATH"] = strings.Join(append(ours, theirs...), ":")

	for _, name := range slices.AppendSeq(slices.Clone(fixed), maps.Keys(disguise)) {
		delete(found, name)
		if own, ok := s.Variables[name]; ok {
			found[name] = own
		}
	}
	if forwarded := s.Variables["SSH_AUTH_SOCK"]; forwarded != "" { // an agent that the shell started has been ended
		found["SSH_AUTH_SOCK"] = forwarded
	}
	return found, nil
}

func (s Shell) safeVariables() map[string]string {
	var writable []machine.Path
	for _, dir := range s.Writable {
		writable = append(writable, dir, sandbox.FollowLinks(dir))
	}
	safe := map[string]string{}
	for name, value := range s.Variables {
		entries := slices.DeleteFunc(strings.Split(value, ":"), func(entry string) bool {
			if !filepath.IsAbs(entry) {
				return name == "PATH"
			}
			path := machine.Path("/").Resolve(entry)
			target := sandbox.FollowLinks(path)
			return slices.ContainsFunc(writable, func(dir machine.Path) bool { return dir.Contains(path) || dir.Contains(target) })
		})
		if len(entries) > 0 {
			safe[name] = strings.Join(entries, ":")
		}
	}
	return safe
}

func (s Shell) run(processes *pty.Supervisor, variables map[string]string) (map[string]string, error) {
	// Every shell reads this line alike. The fences set the variables apart from what else is printed.
	fence := "FENCE=" + rand.Text()
	script := fmt.Sprintf("/usr/bin/env -i -0 %s; /usr/bin/env -0; /usr/bin/env -i -0 %[1]s", fence)
	argv := []string{"-" + filepath.Base(s.Program), "-i"} // the dash makes it a login shell; tcsh takes -l only by itself
	if !strings.HasSuffix(s.Program, "csh") {              // with -c it does not count as interactive, so it gets the script on stdin
		argv = append(argv, "-c", script)
	}
	command := pty.Command{Program: s.Program, Argv: argv, Dir: cmp.Or(s.Variables["HOME"], "/"), PipeStdin: true}
	for name, value := range variables {
		command.Env = append(command.Env, name+"="+value)
	}
	process, err := processes.Start(command)
	if err != nil {
		return nil, fmt.Errorf("cannot be read (%w)", err)
	}
	defer func() {
		_ = process.Terminate()
		go func() {
			for range process.Events() { //nolint:revive // they have to be read to the end
			}
		}()
	}()

	// A start-up file may become another shell, which then reads its commands from stdin. A prompt
	// reads a line too, so they are repeated, and none of them begins like a yes.
	lines := []string{
		" unset savehist", // or tcsh would add these lines to the user's history
		` expr "x$0" : '.*[az]sh$' && exec "$0" -i -c '` + script + `'`, // so that bash or zsh reads its own files
		" " + script + "\n",
	}
	process.TryWrite([]byte(strings.Repeat(strings.Join(lines, "\n"), 4)))
	_ = process.CloseStdin(context.Background())
	return s.awaitVariables(process, fence)
}

func (s Shell) awaitVariables(process *pty.Process, fence string) (map[string]string, error) {
	var output []byte
	timeout := time.After(s.Timeout)
	for {
		select {
		case <-timeout:
			return nil, fmt.Errorf("did not finish in %v", s.Timeout)
		case event, ok := <-process.Events():
			switch {
			case !ok, event.Exit != nil:
				return nil, errors.New("ended the shell, or replaced it with another program")
			case len(output) > maxOutput:
				return nil, fmt.Errorf("printed over %d MiB", maxOutput>>20)
			case event.Stream == machine.Stdout:
				output = append(output, event.Data...)
				if !bytes.Contains(event.Data, []byte{0}) { // a fence ends in one
					continue
				}
				// The second fence must be a whole entry, since a variable such as _ may end in the first.
				_, rest, _ := bytes.Cut(output, []byte(fence+"\x00"))
				if entries, _, whole := bytes.Cut(rest, []byte("\x00"+fence+"\x00")); whole {
					return ByName(strings.Split(string(entries), "\x00")), nil
				}
			}
		}
	}
}

// ByName turns NAME=VALUE entries into a map.
func ByName(entries []string) map[string]string {
	variables := map[string]string{}
	for _, entry := range entries {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			variables[name] = value
		}
	}
	return variables
}
