// Package job is the client of detached commands, and what it says to their
// machine. All of that travels in streams, so it is the same on every route.
// docs/jobs.md describes the messages.
package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// The kinds of stream.
const (
	StartStream  envs.StreamKind = "job/start"  // StartParams; then as AttachStream
	AttachStream envs.StreamKind = "job/attach" // AttachParams; Events one way, Requests the other
	ListStream   envs.StreamKind = "job/list"   // answered with []Record
	StopStream   envs.StreamKind = "job/stop"   // StopParams; closed once the job has ended
)

// A Machine is the part of an envs.Environment that jobs need.
type Machine interface {
	ID() string
	Status() envs.Status
	Connect()
	envs.StallWatcher
	transfer.Opener
}

// StartParams are a machine.Command that has a Job.
type StartParams struct {
	Job         machine.Job        `json:"job"`
	Argv        []string           `json:"argv"`
	Cwd         machine.Path       `json:"cwd"`
	Env         map[string]string  `json:"env,omitempty"`
	EnvPolicy   *machine.EnvPolicy `json:"envPolicy,omitzero"`
	Login       *bool              `json:"login,omitzero"`
	TTY         bool               `json:"tty,omitzero"`
	SecretRoots []machine.Path     `json:"secretRoots,omitempty"`
	Watch       *machine.Watch     `json:"watch,omitzero"`
	After       string             `json:"after,omitzero"`
}

// Command undoes what Start made of one, but for its Job.
func (p StartParams) Command() machine.Command {
	return machine.Command{
		Argv: p.Argv, Cwd: p.Cwd, Env: p.Env, EnvPolicy: p.EnvPolicy, Login: p.Login, TTY: p.TTY, WholeTree: true,
		SecretRoots: p.SecretRoots, Watch: p.Watch, After: p.After,
	}
}

// AttachParams ask for a job's output from an offset on.
type AttachParams struct {
	ID   string `json:"jobId"`
	From int64  `json:"from,omitzero"`
	// Viewer is for a person's terminal. It sees what they type, and is not asked about dials.
	Viewer bool `json:"viewer,omitzero"`
}

// StopParams end a job and all that it started.
type StopParams struct {
	ID string `json:"jobId"`
	// Remove also deletes what is kept of it.
	Remove bool `json:"remove,omitzero"`
}

// A Record describes a job.
type Record struct {
	ID            string       `json:"jobId"`
	ThreadID      string       `json:"threadId"`
	EnvironmentID string       `json:"environmentId"`
	Line          string       `json:"line"`
	Cwd           machine.Path `json:"cwd,omitzero"`
	TTY           bool         `json:"tty"`
	StartedAt     time.Time    `json:"startedAt"`
	// Running holds while any of its processes does. With neither that nor an Exit, the job was lost.
	Running bool  `json:"running"`
	Exit    *Exit `json:"exit,omitzero"`
	// Stopped means that it was told to end.
	Stopped bool      `json:"stopped,omitzero"`
	EndedAt time.Time `json:"endedAt,omitzero"`
}

// Exit is a machine.Exit.
type Exit struct {
	Code          int                `json:"code"`
	Signal        string             `json:"signal,omitzero"`
	SandboxDenied bool               `json:"sandboxDenied,omitzero"`
	RefusedInTemp machine.Path       `json:"refusedInTemp,omitzero"`
	Checkpoint    machine.Checkpoint `json:"checkpoint,omitzero"`
}

// An Event is a message from a job. The first has its Record.
type Event struct {
	Record *Record `json:"record,omitzero"`

	Data []byte `json:"data,omitempty"`
	// Skipped counts the bytes before Data that are no longer kept, and Next is the offset after it.
	Skipped int64 `json:"skipped,omitzero"`
	Next    int64 `json:"next,omitzero"`

	Secrets   []machine.Secret   `json:"secrets,omitempty"`
	Warning   string             `json:"warning,omitzero"`
	TakenBack []machine.Takeback `json:"takenBack,omitempty"`
	Listening uint16             `json:"listening,omitzero"`
	Dial      *Dial              `json:"dial,omitzero"`
	Exit      *Exit              `json:"exit,omitzero"`

	// Closed comes last. Failure says why the job did not start, or why its exit is unknown.
	Closed  bool   `json:"closed,omitzero"`
	Failure string `json:"failure,omitzero"`
}

// Dial is a machine.Dial.
type Dial struct {
	ID       string `json:"id"`
	Protocol string `json:"protocol"`
	Host     string `json:"host"`
	Port     int    `json:"port"`
}

// A Request is a message to a job.
type Request struct {
	Input []byte `json:"input,omitempty"`
	// ByUser keeps the echo of Input out of the kept output.
	ByUser    bool           `json:"byUser,omitzero"`
	Size      *machine.Size  `json:"size,omitzero"`
	Interrupt bool           `json:"interrupt,omitzero"`
	Terminate bool           `json:"terminate,omitzero"`
	DialID    string         `json:"dialId,omitzero"`
	Allow     bool           `json:"allow,omitzero"`
	Hosts     *machine.Hosts `json:"hosts,omitzero"`
}

// List returns a machine's jobs, running or kept, oldest first.
func List(ctx context.Context, m Machine) ([]Record, error) {
	stream, err := m.OpenStream(ctx, ListStream, struct{}{}, sandbox.Profile{})
	if err != nil {
		return nil, explain(m, err)
	}
	defer stream.Close()
	records, err := transfer.ReadValue[[]Record](stream)
	return records, explain(m, err)
}

// Stop returns once the job has ended.
func Stop(ctx context.Context, m Machine, params StopParams) error {
	stream, err := m.OpenStream(ctx, StopStream, params, sandbox.Profile{})
	if err == nil {
		defer stream.Close()
		_, err = io.Copy(io.Discard, stream)
	}
	return explain(m, err)
}

func explain(m Machine, err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("detach and jobs need a current agent-sidecar as the executor of %s, which has Codex's or an older one: %w", m.ID(), errors.ErrUnsupported)
	}
	return err
}
