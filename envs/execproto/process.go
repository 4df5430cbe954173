package execproto

import (
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

// Requests about a process.
const (
	ProcessStart      rpc.Method[StartParams, StartResult]    = "process/start"
	ProcessRead       rpc.Method[ReadParams, ReadResult]      = "process/read"
	ProcessWrite      rpc.Method[WriteParams, WriteResult]    = "process/write"
	ProcessSignal     rpc.Method[SignalParams, Empty]         = "process/signal"
	ProcessTerminate  rpc.Method[ProcessRef, TerminateResult] = "process/terminate"
	ProcessResize     rpc.Method[ResizeParams, Empty]         = "process/resize"
	ProcessAnswerDial rpc.Method[AnswerDialParams, Empty]     = "process/answerDial"
)

// Notifications about a process. The server's all carry an Event.
const (
	ProcessOutput = "process/output"
	ProcessDial   = "process/dial"
	ProcessExited = "process/exited"
	ProcessClosed = "process/closed"

	ProcessAcknowledge = "process/acknowledge"
)

// Window is how much of a process's events a server keeps, by their Weight. If
// the client acknowledges them, the process waits while that much is outstanding.
const Window = 1 << 20

// Weight is what an event with that much output counts toward the Window.
func Weight(output []byte) int { return len(output) + 128 }

// ProcessRef names a process, by the id that the client chose.
type ProcessRef struct {
	ProcessID string `json:"processId"`
}

// StartParams are a machine.Command and its sandbox.
type StartParams struct {
	ProcessID string             `json:"processId"`
	Argv      []string           `json:"argv"`
	Arg0      string             `json:"arg0,omitzero"`
	Cwd       machine.Path       `json:"cwd"`
	Env       map[string]string  `json:"env"`
	EnvPolicy *machine.EnvPolicy `json:"envPolicy,omitzero"`
	TTY       bool               `json:"tty"`
	PipeStdin bool               `json:"pipeStdin"`
	Sandbox   jsontext.Value     `json:"sandbox,omitzero"`

	// EnforceManagedNetwork asks for Codex's own proxy, which we do not have.
	EnforceManagedNetwork bool `json:"enforceManagedNetwork,omitzero"`

	Size machine.Size `json:"size,omitzero"` // ours
	// Acknowledged (ours) promises that the client will acknowledge events.
	Acknowledged bool  `json:"acknowledged,omitzero"`
	WholeTree    bool  `json:"wholeTree,omitzero"` // ours
	Login        *bool `json:"login,omitzero"`     // ours

	SecretRoots []machine.Path `json:"secretRoots,omitempty"` // ours
	ReportPorts bool           `json:"reportPorts,omitzero"`  // ours
	Watch       *machine.Watch `json:"watch,omitzero"`        // ours
	After       string         `json:"after,omitzero"`        // ours
}

// StartResult confirms a start.
type StartResult struct {
	ProcessID   string `json:"processId"`
	SandboxType string `json:"sandboxType,omitzero"`
}

// An Event is one thing that a process did. The notification's method says
// which members count. Seq runs from 1 without a gap, through all methods.
type Event struct {
	ProcessID string `json:"processId,omitzero"`
	Seq       uint64 `json:"seq"`

	Stream machine.Stream `json:"stream,omitzero"`
	Chunk  []byte         `json:"chunk,omitzero"`
	// Secrets, Warning, Listening and TakenBack (ours) come as output without a chunk.
	Secrets   []machine.Secret   `json:"secrets,omitempty"`
	Warning   string             `json:"warning,omitzero"`
	Listening uint16             `json:"listening,omitzero"`
	TakenBack []machine.Takeback `json:"takenBack,omitempty"`

	Dial *Dial `json:"dial,omitzero"` // ours

	ExitCode      *int               `json:"exitCode,omitzero"`
	SandboxDenied *bool              `json:"sandboxDenied,omitzero"`
	Signal        string             `json:"signal,omitzero"`        // ours
	Checkpoint    machine.Checkpoint `json:"checkpoint,omitzero"`    // ours
	RefusedInTemp machine.Path       `json:"refusedInTemp,omitzero"` // ours

	// Failure (ours) says why a process has closed without a known exit.
	Failure string `json:"failure,omitzero"`
}

// Dial is a machine.Dial.
type Dial struct {
	ID       string `json:"id"`
	Protocol string `json:"protocol"`
	Host     string `json:"host"`
	Port     int    `json:"port"`
}

// AcknowledgeParams let the server forget the events up to Seq.
type AcknowledgeParams struct {
	ProcessID string `json:"processId"`
	Seq       uint64 `json:"seq"`
}

// ReadParams ask for the events that the server has kept.
type ReadParams struct {
	ProcessID string `json:"processId"`
	AfterSeq  uint64 `json:"afterSeq"`
	// MaxBytes keeps chunks whole, and yields at least one.
	MaxBytes *int  `json:"maxBytes,omitzero"`
	WaitMs   int64 `json:"waitMs,omitzero"`
}

// ReadResult is kept output, and how the process stands.
type ReadResult struct {
	Chunks        []Event `json:"chunks"`
	NextSeq       uint64  `json:"nextSeq"`
	Exited        bool    `json:"exited"`
	ExitCode      *int    `json:"exitCode"`
	SandboxDenied bool    `json:"sandboxDenied"`
	Closed        bool    `json:"closed"`
	Failure       *string `json:"failure"`

	Signal     string             `json:"signal,omitzero"`     // ours
	Dials      []Event            `json:"dials,omitempty"`     // ours
	Checkpoint machine.Checkpoint `json:"checkpoint,omitzero"` // ours
}

// WriteParams are input. A repeated WriteID is answered, but not written again.
type WriteParams struct {
	ProcessID string `json:"processId"`
	WriteID   string `json:"writeId"`
	Chunk     []byte `json:"chunk"`
	// CloseStdin (ours) ends the input after Chunk.
	CloseStdin bool `json:"closeStdin,omitzero"`
}

// WriteResult says whether input was taken.
type WriteResult struct {
	Status WriteStatus `json:"status"`
}

// WriteStatus is the fate of a write.
type WriteStatus string

// Only an Accepted write has reached the process.
const (
	Accepted       WriteStatus = "accepted"
	UnknownProcess WriteStatus = "unknownProcess"
	StdinClosed    WriteStatus = "stdinClosed"
)

// Interrupt is the only signal that SignalParams can name.
const Interrupt = "interrupt"

// SignalParams send a signal.
type SignalParams struct {
	ProcessID string `json:"processId"`
	Signal    string `json:"signal"`
}

// TerminateResult says whether the leader was still running.
type TerminateResult struct {
	Running bool `json:"running"`
}

// ResizeParams change the size of a terminal.
type ResizeParams struct {
	ProcessID string       `json:"processId"`
	Size      machine.Size `json:"size"`
}

// AnswerDialParams settle a Dial.
type AnswerDialParams struct {
	ProcessID string `json:"processId"`
	DialID    string `json:"dialId"`
	Allow     bool   `json:"allow"`
}
