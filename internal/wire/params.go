package wire

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// ClientOptions is the initializationOptions of initialize.
type ClientOptions struct {
	// ConnectLate has no machine dialled before a thread selects it.
	ConnectLate bool `json:"connectLate,omitzero"`
	// Diagnostics means that the editor answers DiagnosticsRead.
	Diagnostics bool `json:"diagnostics,omitzero"`
	// Questions means that the editor can put an approval of the kind question.
	Questions bool `json:"questions,omitzero"`
	// Share lets other clients attach to this sidecar's threads, and this client to theirs.
	Share bool `json:"share,omitzero"`
	// StayBehind is Share, and has running turns go on after the client has left.
	StayBehind bool `json:"stayBehind,omitzero"`
}

// Farewell is the result of shutdown if the sidecar stays behind.
type Farewell struct {
	StaysBehind bool `json:"staysBehind"`
}

// ServerExtension is the capabilities.experimental of the initialize result.
type ServerExtension struct {
	AgentProtocol int `json:"agentProtocol"`
	// ConfigDir holds config.toml and environments.toml.
	ConfigDir machine.Path `json:"configDir"`
	// Choices are what to offer for a thread's mode and permissions.
	Choices thread.Choices `json:"choices"`
}

// Empty is the params or result of a method that needs none.
type Empty struct{}

// ThreadParams names a thread.
type ThreadParams struct {
	ThreadID string `json:"threadId"`
}

// TurnParams names a turn. Without TurnID it is the latest that the method applies to.
type TurnParams struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId,omitzero"`
}

// ThreadStartParams overrides the configured settings for a new thread.
type ThreadStartParams struct {
	// Workspace is the thread's local folder, in place of the one that initialize named.
	Workspace machine.Path  `json:"workspace,omitzero"`
	Settings  thread.Update `json:"settings,omitzero"`
	// Worktree has it work in a new git checkout of that folder.
	Worktree bool `json:"worktree,omitzero"`
}

// ThreadUpdateParams changes a thread's settings.
type ThreadUpdateParams struct {
	ThreadID string        `json:"threadId"`
	Settings thread.Update `json:"settings,omitzero"`
}

// Snapshot is an open thread: its state and its latest turns.
type Snapshot struct {
	thread.State
	thread.Page
}

// ThreadRewindParams names one of the user's messages.
type ThreadRewindParams struct {
	ThreadID string `json:"threadId"`
	ItemID   string `json:"itemId"`
}

// MessageParams names a message that waits for the running turn.
type MessageParams struct {
	ThreadID string `json:"threadId"`
	ItemID   string `json:"itemId"`
}

// Rewound is a thread as it is after a rewind.
type Rewound struct {
	Snapshot
	// Input is the message that was taken back, for the user to edit.
	Input []thread.Input `json:"input"`
	Undo  thread.Undo    `json:"undo"`
}

// ThreadReadParams asks for the turns before a given one, or else the latest.
type ThreadReadParams struct {
	ThreadID string `json:"threadId"`
	Before   string `json:"before,omitzero"`
	Limit    int    `json:"limit,omitzero"`
}

// ThreadListParams asks for stored threads, most recent first.
type ThreadListParams struct {
	Workspace machine.Path `json:"workspace,omitzero"` // as in ThreadStartParams
	All       bool         `json:"all,omitzero"`       // of every workspace, not only this one
	Limit     int          `json:"limit,omitzero"`
}

// Threads lists stored threads.
type Threads struct {
	Threads []thread.Summary `json:"threads"`
}

// ThreadRenameParams gives a thread a title.
type ThreadRenameParams struct {
	ThreadID string `json:"threadId"`
	Title    string `json:"title"`
}

// TurnStartParams is a user's message and the settings to answer it under.
type TurnStartParams struct {
	ThreadID string             `json:"threadId"`
	Input    []thread.Input     `json:"input"`
	Settings thread.Update      `json:"settings,omitzero"`
	Metadata map[string]string  `json:"metadata,omitempty"`
	Editor   *thread.EditorView `json:"editor,omitzero"`
	// Last says that the client will close the thread after this turn, which ends its commands.
	Last   bool          `json:"last,omitzero"`
	Budget thread.Budget `json:"budget,omitzero"`
}

// TurnRetryParams are those of a turn that takes up a failed one, and so has no message.
type TurnRetryParams struct {
	ThreadID string        `json:"threadId"`
	Settings thread.Update `json:"settings,omitzero"`
	Last     bool          `json:"last,omitzero"`
	Budget   thread.Budget `json:"budget,omitzero"`
}

// CodeReviewParams name a change to look for faults in.
type CodeReviewParams struct {
	ThreadID string `json:"threadId"`
	thread.ReviewTarget
	// Command, if set, takes the place of the target. It is what the user has typed after /review.
	Command string        `json:"command,omitzero"`
	Budget  thread.Budget `json:"budget,omitzero"`
}

// TurnSteerParams is a message for the running turn or, if there is none, a new one.
type TurnSteerParams struct {
	ThreadID string             `json:"threadId"`
	Input    []thread.Input     `json:"input"`
	Editor   *thread.EditorView `json:"editor,omitzero"`
}

// TurnResult names the turn that a request started or joined.
type TurnResult struct {
	TurnID string `json:"turnId"`
	// ItemID is the id that the request's message will have as an item.
	ItemID string `json:"itemId,omitzero"`
}

// TurnUndoParams names a turn to undo.
type TurnUndoParams struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId,omitzero"`
	// Overwrite names files in conflict that are to get their earlier version anyway.
	Overwrite []thread.FileRef `json:"overwrite,omitempty"`
}

// ReviewReadParams names a turn to review, or asks for all the turns as one.
type ReviewReadParams struct {
	ThreadID    string `json:"threadId"`
	TurnID      string `json:"turnId,omitzero"`
	WholeThread bool   `json:"wholeThread,omitzero"`
	// Undecided leaves the hunks that the user has kept out of the whole thread.
	Undecided bool `json:"undecided,omitzero"`
}

// ReviewResolveParams keeps or reverts applied hunks.
type ReviewResolveParams struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId,omitzero"`
	// WholeThread and Undecided are as in the ReviewReadParams that gave the hunks.
	WholeThread bool             `json:"wholeThread,omitzero"`
	Undecided   bool             `json:"undecided,omitzero"`
	Hunks       []int            `json:"hunks"`
	State       thread.HunkState `json:"state"`
}

// BufferStateParams says whether an open buffer has unsaved changes.
type BufferStateParams struct {
	URI      string `json:"uri"` // as in textDocument/didOpen
	Modified bool   `json:"modified"`
}

// FileReadParams names a file on one of a thread's machines.
type FileReadParams struct {
	ThreadID      string `json:"threadId"`
	EnvironmentID string `json:"environmentId,omitzero"` // the primary by default
	Path          string `json:"path"`                   // a file URI, or a path from that machine's cwd
}

// FileText is a file's current text.
type FileText struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Text          string       `json:"text"`
}

// MergeParams are two texts that have both grown from Base.
type MergeParams struct {
	Base    string `json:"base"`
	Unsaved string `json:"unsaved"`
	OnDisk  string `json:"onDisk"`
}

// Merged has the changes of both. Unless it is Clean, it has conflict markers.
type Merged struct {
	Text  string `json:"text"`
	Clean bool   `json:"clean"`
}

// FileSearchParams is what the user has typed after an @.
type FileSearchParams struct {
	ThreadID string `json:"threadId"`
	Query    string `json:"query"`
}

// FileMatches lists completions, best first.
type FileMatches struct {
	Files []thread.FileMatch `json:"files"`
}

// TerminalParams names a live process.
type TerminalParams struct {
	ThreadID   string `json:"threadId"`
	TerminalID int    `json:"terminalId"`
}

// TerminalWriteParams is what the user typed into a terminal.
type TerminalWriteParams struct {
	TerminalParams
	Data []byte `json:"data"`
}

// TerminalResizeParams is a terminal's new size.
type TerminalResizeParams struct {
	TerminalParams
	machine.Size
}

// Terminals lists live processes.
type Terminals struct {
	Terminals []thread.Terminal `json:"terminals"`
}

// Environments lists the known machines.
type Environments struct {
	Environments []thread.Environment `json:"environments"`
}

// EnvironmentConfigureParams is an owner's config for one selection.
type EnvironmentConfigureParams struct {
	ThreadID      string                   `json:"threadId"`
	EnvironmentID string                   `json:"environmentId"`
	Config        thread.EnvironmentConfig `json:"config"`
}

// UnmarshalJSONFrom refuses unknown names, as [thread.Update] does.
func (p *EnvironmentConfigureParams) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type plain EnvironmentConfigureParams
	return json.UnmarshalDecode(dec, (*plain)(p), json.RejectUnknownMembers(true))
}

// Providers lists the configured providers and their models.
type Providers struct {
	Providers []thread.Provider `json:"providers"`
}

// Skills lists the skills that a thread can use.
type Skills struct {
	Skills []thread.Skill `json:"skills"`
	// Commands are for a client's completion of /. It sends one as the text of a message.
	Commands []thread.SlashCommand `json:"commands"`
	// Warnings say why others are left out.
	Warnings []string `json:"warnings,omitzero"`
}

// MCPServers lists a thread's MCP servers.
type MCPServers struct {
	Servers []thread.MCPServer `json:"servers"`
}

// DiagnosticsParams names local files that are about to be, or have been, edited.
type DiagnosticsParams struct {
	URIs []machine.Path `json:"uris"`
	// WaitMs is how long the editor may wait for its language servers to catch up.
	WaitMs int `json:"waitMs"`
	// OpenMs is how much longer it may wait for a file that it has to open first.
	OpenMs int `json:"openMs"`
}

// Diagnostics lists the problems that the editor sees in some files.
type Diagnostics struct {
	Diagnostics []thread.Diagnostic `json:"diagnostics"`
}
