package thread

import "agent-sidecar/internal/machine"

// ItemType says what an Item shows, and so which of its fields are set.
type ItemType string

// An editor shows an unknown type by its Text.
const (
	UserMessage  ItemType = "userMessage"  // Input, and its words as Text
	AgentMessage ItemType = "agentMessage" // Text, in Markdown
	Reasoning    ItemType = "reasoning"    // Text
	CommandRun   ItemType = "command"      // Command, and its output as Text
	FileChanges  ItemType = "fileChange"   // Changes
	ToolUse      ItemType = "toolCall"     // Tool, and its result as Text
	Plan         ItemType = "plan"         // Steps, and an explanation as Text; replaces the plan before it
	Compaction   ItemType = "compaction"   // the summary as Text
	Undone       ItemType = "undo"         // the summary of an undo, a redo or a rewind as Text
)

// Status is how an item or a turn stands.
type Status string

// A turn ends as Completed, Failed or Interrupted.
const (
	Running     Status = "running"
	Completed   Status = "completed"
	Failed      Status = "failed"
	Interrupted Status = "interrupted"
	Declined    Status = "declined"  // the user or a rule refused it
	Discarded   Status = "discarded" // its model request is being retried: remove it
)

// An Item is one entry of a transcript.
type Item struct {
	ID     string   `json:"id"`
	Type   ItemType `json:"type"`
	Status Status   `json:"status"`
	Text   string   `json:"text,omitzero"`
	Error  string   `json:"error,omitzero"` // why it failed or was declined

	// EnvironmentID is the machine that an action happens on.
	EnvironmentID string `json:"environmentId,omitzero"`

	Input   []Input      `json:"input,omitempty"`
	Command *Command     `json:"command,omitzero"`
	Changes []FileChange `json:"changes,omitempty"`
	Tool    *ToolCall    `json:"tool,omitzero"`
	Steps   []PlanStep   `json:"steps,omitempty"`
	// Findings are those of a code review, which the Text of its AgentMessage lists too.
	Findings []Finding `json:"findings,omitempty"`
}

// A Command is a shell command of the model's. Its item lasts as long as its
// process, which may be longer than the turn.
type Command struct {
	Line string       `json:"line"`
	Cwd  machine.Path `json:"cwd"`
	TTY  bool         `json:"tty"`
	// Detached means that it is a job, which outlives the sidecar. Its item then completes
	// with no exit code when the thread closes.
	Detached bool `json:"detached,omitzero"`

	// These are set once it has started.
	TerminalID int  `json:"terminalId,omitzero"`
	Sandboxed  bool `json:"sandboxed,omitzero"`

	// These are set once it has exited.
	ExitCode   *int   `json:"exitCode,omitzero"`
	Signal     string `json:"signal,omitzero"`
	DurationMs int64  `json:"durationMs,omitzero"`
}

// LiveOutputStops ends the last delta of a command that prints more than is streamed.
const LiveOutputStops = "\n[live output stops here; open the terminal to follow it]\n"

// A ToolCall is a call of any tool that has no item type of its own.
type ToolCall struct {
	Name      string `json:"name"`
	Title     string `json:"title"`           // one line for a person, such as "Read main.go"
	Server    string `json:"server,omitzero"` // for an MCP tool
	Arguments string `json:"arguments"`       // JSON
	// ThreadID is that of a subagent, which can be resumed to watch it.
	ThreadID string `json:"threadId,omitzero"`
}

// A PlanStep is one line of the model's plan.
type PlanStep struct {
	Step   string `json:"step"`
	Status string `json:"status"` // pending, in_progress or completed
}
