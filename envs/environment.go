// Package envs is the contract between a thread and the machines that it works
// on; its subpackages find and implement them. It decides nothing: whatever
// reaches an Environment has been allowed, and the Environment enforces the
// sandbox profile it is handed or refuses.
package envs

import (
	"context"
	"errors"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
)

// ErrOutcomeUnknown means that a link broke at the wrong moment: the action may
// or may not have taken place. It is never tried again.
var ErrOutcomeUnknown = errors.New("the outcome is unknown")

// An Environment is an execution back end: processes and a file system.
// It is safe for concurrent use. A call on one that is still connecting waits,
// up to its connect time-out; nothing ever falls back to another machine.
type Environment interface {
	ID() string
	Status() Status
	// Connect has an idle machine dialled, and does not wait. Any call that needs the machine does that too.
	Connect()
	StallWatcher
	// Ping waits for the connection and measures one round trip, which is zero on this machine.
	Ping(ctx context.Context) (time.Duration, error)
	// Info waits for the connection. While Status is Ready it returns at once.
	Info(ctx context.Context) (machine.Info, error)
	// Sandbox says how the machine confines commands with the named back end, or
	// with its best if the name is empty. The first call may run a trial command.
	Sandbox(ctx context.Context, backend string) (machine.SandboxSupport, error)
	// Start runs cmd confined to profile. The process outlives ctx.
	Start(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (Process, error)
	Files() ExecutorFileSystem
	Tree() Tree
	Mirrors() Mirrors
	// OpenStream opens a stream of a kind, whose service obeys profile. It takes no round trip:
	// a refusal comes as the stream's end. The stream is aborted when ctx ends. A machine without
	// streams, or without that kind, fails with errors.ErrUnsupported.
	OpenStream(ctx context.Context, kind StreamKind, params any, profile sandbox.Profile) (Stream, error)
	// Secrets returns the values to mask: those in the machine's variables, its
	// registry files and the files that search finds, as far as profile shows them.
	Secrets(ctx context.Context, search SecretSearch, profile sandbox.Profile) ([]secret.Value, error)
	Lookout() Lookout
}

// Status is a State and, unless all is well, its cause.
type Status struct {
	State thread.Connection
	Err   error
}

// A Process is a running command and its descendants.
// One goroutine calls Next to the end, also after Terminate; the other methods
// may be called from any.
type Process interface {
	// Next returns the next event, whose Data is valid until the next call.
	// A slow caller slows the process. After the exit and the end of all output
	// it returns io.EOF. The error of ctx is not final and loses nothing; any
	// other means that the outcome is unknown.
	Next(ctx context.Context) (machine.Event, error)
	Write(ctx context.Context, input []byte) error
	CloseStdin(ctx context.Context) error
	Resize(ctx context.Context, size machine.Size) error
	// AnswerDial lets a connection that an event announced through, or refuses it.
	AnswerDial(ctx context.Context, id string, allow bool) error
	// Interrupt sends SIGINT.
	Interrupt(ctx context.Context) error
	// Terminate ends the whole tree, with SIGTERM and then SIGKILL, also when its
	// leader has exited. It does not wait: Next reports the end.
	Terminate(ctx context.Context) error
	StallWatcher
}

// An ExecutorFileSystem is the file system of one Environment.
// Every method obeys the profile it is given, on resolved paths.
type ExecutorFileSystem interface {
	// Read returns one File per path, each with at most limit bytes of data,
	// in one round trip. With a limit of zero it only looks.
	Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error)
	// Walk lists what lies below dir, and reports whether a limit cut the list short.
	Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) (entries []machine.Entry, truncated bool, err error)
	// Commit makes all the changes or none. Only after machine.ErrUncertain,
	// which names the files in doubt, may some have been made.
	Commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error
	// Rearrange makes the changes in order, and returns the outcome of each. One that finds
	// another folder than it expects, or nothing to move, fails with machine.ErrConflict.
	Rearrange(ctx context.Context, changes []machine.LayoutChange, profile sandbox.Profile) ([]error, error)
	// Repairs says, once and without I/O, what earlier calls did about commits
	// that a crash had cut short. Both the user and the model should hear of it.
	Repairs() []string
}
