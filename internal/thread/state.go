package thread

import (
	"time"

	"agent-sidecar/internal/machine"
)

// State is all that a status line needs to know about a thread.
type State struct {
	ThreadID string `json:"threadId"`
	Title    string `json:"title"`
	// Workspace is the local folder that the thread began in.
	Workspace machine.Path `json:"workspace,omitzero"`
	// Settings are those that the next turn will run under.
	Settings   Settings `json:"settings"`
	FullAccess bool     `json:"fullAccess"`
	// ActiveTurnID is the turn that is running, if any.
	ActiveTurnID string `json:"activeTurnId,omitzero"`
	// Pending names the Settings that differ from the active turn's.
	Pending []string `json:"pending"`
	// PlanReady means that the last turn proposed a plan, which can be carried out.
	PlanReady bool `json:"planReady"`
	// ContextTokens of the model's ContextWindow are in use.
	ContextTokens int `json:"contextTokens"`
	ContextWindow int `json:"contextWindow"`
	// CostUSD is the sum of those requests whose price is known, rewound ones included.
	CostUSD float64 `json:"costUsd,omitzero"`
	// Forwards are the ports that are forwarded now.
	Forwards []Forward `json:"forwards,omitempty"`
	// InWorktree means that it works in a checkout of its own, whose changes can be brought back.
	InWorktree bool `json:"inWorktree,omitzero"`
	// OtherClients is how many follow the thread, beside the one that is told.
	OtherClients int `json:"otherClients,omitzero"`
}

// Outcome is how a turn stands or ended.
type Outcome struct {
	Status Status `json:"status"`
	Error  string `json:"error,omitzero"`
	Cause  Cause  `json:"cause,omitzero"`
	Timing Timing `json:"timing"`
	Usage  Usage  `json:"usage"`
}

// Timing says where a turn's time went.
type Timing struct {
	TotalMs   int64 `json:"totalMs"`
	ModelMs   int64 `json:"modelMs"`
	ToolsMs   int64 `json:"toolsMs"`
	WaitingMs int64 `json:"waitingMs"` // for the user
	RetryMs   int64 `json:"retryMs"`
	Steps     int   `json:"steps"`
	Retries   int   `json:"retries"`
}

// Frozen is the record of the rules that a turn ran under.
type Frozen struct {
	TurnID     string            `json:"turnId"`
	TraceID    string            `json:"traceId"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	StartedAt  time.Time         `json:"startedAt"`
	Date       string            `json:"date"`
	TimeZone   string            `json:"timeZone"`
	Settings   Settings          `json:"settings"`
	FullAccess bool              `json:"fullAccess"`
	ModelInfo  ModelInfo         `json:"modelInfo"`
	RuleFiles  []string          `json:"ruleFiles"`
	Skills     []string          `json:"skills"`
}

// TurnReport is a turn's frozen rules together with what it has recorded so far.
type TurnReport struct {
	Frozen
	Outcome
}

// A Turn is one user message and all that answered it.
type Turn struct {
	TurnID string `json:"turnId"`
	Outcome
	Items []Item `json:"items"`
}

// A Page is a run of turns, oldest first.
type Page struct {
	Turns []Turn `json:"turns"`
	// More means that there are earlier turns.
	More bool `json:"more"`
}

// A Summary describes a stored thread without opening it.
type Summary struct {
	ThreadID  string       `json:"threadId"`
	Title     string       `json:"title"`
	Cwd       machine.Path `json:"cwd"` // the local workspace that it began in
	UpdatedAt time.Time    `json:"updatedAt"`

	// These are set while the thread is open in this sidecar: how its latest turn since stands, and its live commands.
	Status   Status `json:"status,omitzero"`
	Commands int    `json:"commands,omitzero"`
	Presence
}

// An Activity is what a thread that a sidecar shares is doing.
type Activity string

// The kinds of Activity.
const (
	Open    Activity = "open"    // no turn runs
	Working Activity = "running" // a turn runs
	Asking  Activity = "waiting" // for the answer to an approval
)

// Presence is zero for a thread that no sidecar shares.
type Presence struct {
	Activity Activity `json:"activity,omitzero"`
	// Clients is how many follow it.
	Clients int `json:"clients,omitzero"`
}

// A Terminal is a live process of a thread.
type Terminal struct {
	TerminalID    int          `json:"terminalId"`
	ItemID        string       `json:"itemId"`
	EnvironmentID string       `json:"environmentId"`
	Command       string       `json:"command"`
	Cwd           machine.Path `json:"cwd"`
	TTY           bool         `json:"tty"` // without one it takes no input but Ctrl-C
	// JobID is set if it is detached. Any other ends when its thread closes.
	JobID string `json:"jobId,omitzero"`
}

// A Skill is a set of instructions that the model can load.
type Skill struct {
	Name          string       `json:"name"`
	Description   string       `json:"description"`
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
}

// A SlashCommand is a /name that the sidecar understands at the start of a message.
type SlashCommand struct {
	Name         string `json:"name"` // without the slash
	Description  string `json:"description"`
	ArgumentHint string `json:"argumentHint,omitzero"`
}

// An MCPServer is a configured server and how it stands.
type MCPServer struct {
	Name          string   `json:"name"`
	EnvironmentID string   `json:"environmentId,omitzero"`
	Status        string   `json:"status"` // starting, ready or failed
	Error         string   `json:"error,omitzero"`
	Tools         []string `json:"tools"`
	// NeedsSignIn means that it has refused to start, or refused a call, for want of that.
	NeedsSignIn bool `json:"needsSignIn,omitzero"`
}

// A Provider is a source of models.
type Provider struct {
	ID     string      `json:"id"`
	Name   string      `json:"name"`
	EnvKey string      `json:"envKey,omitzero"`
	Models []ModelInfo `json:"models"`
	Error  string      `json:"error,omitzero"` // why its models could not be listed
	// HasStoredKey is also true while a variable comes before that key.
	HasStoredKey bool `json:"hasStoredKey,omitzero"`
}

// A FileMatch is a completion for an @ mention.
type FileMatch struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Mention       string       `json:"mention"` // what to put after the @
	Folder        bool         `json:"folder,omitzero"`
}
