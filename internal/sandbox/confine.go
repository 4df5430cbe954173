package sandbox

import (
	"errors"
	"fmt"
	"os/exec"

	"agent-sidecar/internal/machine"
)

// ErrUnavailable means that this machine cannot enforce a Profile.
var ErrUnavailable = errors.New("no sandbox is available")

// Probe says how this machine confines commands with the named back end, or
// with the best one if the name is empty. The first call runs a trial command,
// so it does not belong on the start-up path.
func Probe(string) machine.SandboxSupport {
	return machine.SandboxSupport{Caveat: "this build has no sandbox"}
}

// A Confinement is the sandbox around one command. All its methods work on
// nil, which stands for none.
type Confinement struct{}

// Confine rewrites a command that is ready to start so that it runs inside p:
// it replaces Path, Args and Env, and appends to ExtraFiles. With a nil Profile
// it changes nothing and returns nil.
//
// Each connection that the command asks the proxy for is passed to announce,
// from any goroutine, and then waits for [Confinement.AnswerDial].
func Confine(_ *exec.Cmd, p *Profile, _ func(machine.Dial)) (*Confinement, error) {
	if p == nil {
		return nil, nil
	}
	return nil, fmt.Errorf("%w: %s", ErrUnavailable, Probe(p.Backend).Caveat)
}

// AnswerDial lets an announced connection through, or refuses it.
// A late or repeated answer does nothing.
func (c *Confinement) AnswerDial(string, bool) {}

// Close releases the sandbox and cuts its connections, once the command's whole
// tree has ended or it has failed to start.
func (c *Confinement) Close() {}
