package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agent-sidecar/envs/local/loginshell"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// loginTimeout is how long the start-up files of the user's shell may take.
const loginTimeout = 10 * time.Second

// A login is the one reading of the variables of the user's shell.
type login struct {
	byDefault bool
	start     sync.Once
	done      chan struct{}
	result    atomic.Pointer[loginResult] // nil until done is closed
}

type loginResult struct {
	variables map[string]string
	secrets   []secret.Value
	err       error
}

// LogIn gives commands the variables of the user's shell, unless they say otherwise. It is for
// an executor that ssh has started, before its first use. The shell is read in the background.
func (l *Machine) LogIn() {
	l.login.byDefault = true
	l.readShell(nil)
}

// readShell starts the reading, unless it has been started. See [loginshell.Shell] for writable.
func (l *Machine) readShell(writable []machine.Path) (done <-chan struct{}) {
	l.login.start.Do(func() {
		l.login.done = make(chan struct{})
		go func() {
			defer close(l.login.done)
			info := l.info()
			variables, err := loginshell.Shell{
				Program: cmp.Or(os.Getenv("SHELL"), info.Shell.Path), Variables: loginshell.ByName(os.Environ()), Timeout: loginTimeout,
				Writable: slices.DeleteFunc(writable, func(dir machine.Path) bool { return sandbox.DefaultRoots(dir, info) == nil }),
			}.Read(&l.processes)
			sandbox.FollowVariables(variables)
			l.login.result.Store(&loginResult{variables, inheritableSecrets(environ(variables)), err})
		}()
	})
	return l.login.done
}

// withLogin gives cmd the variables of the user's shell, if it is to have them.
// It also returns the events that must come before the command's own.
func (l *Machine) withLogin(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (_ machine.Command, first []machine.Event, err error) {
	if wanted := cmp.Or(cmd.Login, &l.login.byDefault); !*wanted || cmd.EnvPolicy == nil {
		return cmd, nil, nil
	}
	select {
	case <-l.readShell(slices.Concat(profile.Writable, cmd.SecretRoots, []machine.Path{cmd.Cwd, l.info().Cwd})):
	case <-ctx.Done():
		return cmd, nil, ctx.Err()
	}
	result := l.login.result.Load()
	if result.err != nil {
		warning := fmt.Sprintf("Commands may not find your tools, because %v. To mend that, have them skip what waits or takes over when %s is set.", result.err, loginshell.Marker)
		return cmd.WithLoginFlag(), []machine.Event{{Warning: warning}}, nil
	}
	if len(result.secrets) > 0 && len(cmd.SecretRoots) > 0 { // the client's last search may have come too soon for these
		first = []machine.Event{{Secrets: result.secrets}}
	}
	cmd.Env, err = childVariables(cmd, result.variables)
	cmd.EnvPolicy = nil
	return cmd, first, err
}

// secrets returns those in the shell's variables, and does not wait for them.
func (l *login) secrets() []secret.Value {
	if result := l.result.Load(); result != nil {
		return result.secrets
	}
	return nil
}
