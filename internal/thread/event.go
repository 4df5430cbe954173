package thread

import (
	"agent-sidecar/internal/machine"
)

// An Event is something that an editor should hear of. Events arrive in order.
// Consecutive ItemDeltas of one item may be merged; none is ever lost.
type Event interface{ isEvent() }

// TurnRef names a turn.
type TurnRef struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId"`
}

// TurnStarted comes before anything else in a turn.
type TurnStarted struct{ TurnRef }

// TurnCompleted comes once for every turn that started.
type TurnCompleted struct {
	TurnRef
	Outcome
}

// ItemStarted adds an item to the transcript.
type ItemStarted struct {
	TurnRef
	Item Item `json:"item"`
}

// ItemUpdated replaces a running item, except for its Text.
type ItemUpdated struct {
	TurnRef
	Item Item `json:"item"`
}

// ItemDelta extends the Text of a running item. In a command's output, escape
// sequences are removed, and a carriage return starts the current line afresh.
type ItemDelta struct {
	TurnRef
	ItemID string `json:"itemId"`
	Text   string `json:"text"`
}

// ItemCompleted replaces an item, Text included, with its final form.
type ItemCompleted struct {
	TurnRef
	Item Item `json:"item"`
}

// Retrying says that a model request failed and will be made again.
type Retrying struct {
	TurnRef
	Attempt     int    `json:"attempt"`
	MaxAttempts int    `json:"maxAttempts"`
	WaitMs      int64  `json:"waitMs"`
	Cause       string `json:"cause"`
}

// Waiting says how long the model has shown nothing, again as that grows, and 0 once it is over.
type Waiting struct {
	TurnRef
	WaitedMs int64 `json:"waitedMs"`
}

// ApprovalResolved says that an Approval was answered or withdrawn.
type ApprovalResolved struct {
	ThreadID   string `json:"threadId"`
	ApprovalID string `json:"approvalId"`
}

// StateChanged gives a thread's State whenever part of it changes.
type StateChanged struct{ State }

// Warning is something that the user should know, though work goes on.
type Warning struct {
	ThreadID string `json:"threadId,omitzero"`
	Message  string `json:"message"`
}

// EnvironmentChanged gives an environment's new status.
type EnvironmentChanged struct{ Environment }

// FilesChanged names files that the sidecar wrote, so that buffers can reload.
type FilesChanged struct {
	ThreadID      string         `json:"threadId"`
	EnvironmentID string         `json:"environmentId"`
	URIs          []machine.Path `json:"uris"`
}

// TerminalOutput carries the raw output of an attached terminal.
type TerminalOutput struct {
	ThreadID   string `json:"threadId"`
	TerminalID int    `json:"terminalId"`
	Data       []byte `json:"data"`
}

// TerminalClosed is the last event of an attached terminal.
type TerminalClosed struct {
	ThreadID   string `json:"threadId"`
	TerminalID int    `json:"terminalId"`
	ExitCode   *int   `json:"exitCode,omitzero"`
}

// Stale says that a client's view of a thread no longer holds, so that it has to resume the thread.
type Stale struct {
	ThreadID string `json:"threadId"`
}

// An Environment is a known machine and how its connection stands.
type Environment struct {
	ID     string     `json:"id"`
	Status Connection `json:"status"`
	Error  string     `json:"error,omitzero"`
}

func (TurnStarted) isEvent()        {}
func (TurnCompleted) isEvent()      {}
func (ItemStarted) isEvent()        {}
func (ItemUpdated) isEvent()        {}
func (ItemDelta) isEvent()          {}
func (ItemCompleted) isEvent()      {}
func (Retrying) isEvent()           {}
func (Waiting) isEvent()            {}
func (ApprovalResolved) isEvent()   {}
func (StateChanged) isEvent()       {}
func (Stale) isEvent()              {}
func (Warning) isEvent()            {}
func (EnvironmentChanged) isEvent() {}
func (FilesChanged) isEvent()       {}
func (TerminalOutput) isEvent()     {}
func (TerminalClosed) isEvent()     {}
