package thread

import "agent-sidecar/internal/machine"

// ApprovalKind says what the user is asked to allow.
type ApprovalKind string

// An editor can show any kind, an unknown one too, by Title, Command and Reason.
const (
	CommandApproval ApprovalKind = "command"    // Command is the script
	PatchApproval   ApprovalKind = "patch"      // Changes
	InputApproval   ApprovalKind = "writeStdin" // Command is what would be typed
	NetworkApproval ApprovalKind = "network"    // Command is the script that wants the host, or the URL to fetch
	ToolApproval    ApprovalKind = "mcp"        // Command is the tool's arguments
	ReadApproval    ApprovalKind = "read"       // Command is the path of a file in a credential store
	SearchApproval  ApprovalKind = "search"     // Command is the query for the web
	// These two open a repository for the rest of the thread, so they have no choice to accept once.
	GitApproval      ApprovalKind = "git"      // Command is the script that needs the git folders
	FolderApproval   ApprovalKind = "folder"   // Command is the script, or the files of the patch, that needs the working tree
	SandboxApproval  ApprovalKind = "sandbox"  // Command is the first script to run in a sandbox with a gap, which Reason describes
	CopyApproval     ApprovalKind = "copy"     // Command says what is copied where, and what that replaces
	MirrorApproval   ApprovalKind = "mirror"   // Command is the folder whose files a mirror would displace or delete
	PortApproval     ApprovalKind = "port"     // Command says which port leads where, and Reason who can then reach it
	SubagentApproval ApprovalKind = "subagent" // only for a worktree is the user asked
	HookApproval     ApprovalKind = "hook"     // Command is the arguments of a call that a hook wants the user to see, or on record a hook's script
	// TrustApproval has no choice to accept once, and only a person should answer it.
	TrustApproval ApprovalKind = "trust" // Command is a repository's hooks and MCP servers, their scripts, and last their fingerprint
	// A Question allows nothing. It has Options, and its answer is Accept with one of them, or other words, as Feedback.
	Question ApprovalKind = "question"
	// EditorToolApproval is only ever on record: the user is not asked about the editor's own tools.
	EditorToolApproval ApprovalKind = "dynamicTool"
)

// An Approval asks the user to allow one action. Control and bidirectional
// characters in its text have been made visible.
type Approval struct {
	ID            string       `json:"approvalId"`
	ThreadID      string       `json:"threadId"`
	TurnID        string       `json:"turnId"`
	ItemID        string       `json:"itemId"`
	Kind          ApprovalKind `json:"kind"`
	Title         string       `json:"title"` // the question, in one line
	EnvironmentID string       `json:"environmentId"`
	Cwd           machine.Path `json:"cwd,omitzero"` // a Question has none
	Command       string       `json:"command,omitzero"`
	Changes       []FileChange `json:"changes,omitempty"`
	Reason        string       `json:"reason,omitzero"`
	Choices       []Decision   `json:"choices"`
	// Rule is what AcceptAlways would save, to be shown beside that choice.
	Rule string `json:"rule,omitzero"`
	// Options are those of a Question.
	Options []string `json:"options,omitempty"`
}

// A Decision is the user's choice. Any other value counts as Decline.
type Decision string

// Decline lets the turn go on; Cancel interrupts it.
const (
	Accept          Decision = "accept"
	AcceptForThread Decision = "acceptForThread"
	AcceptAlways    Decision = "acceptAlways"
	Decline         Decision = "decline"
	Cancel          Decision = "cancel"
)

// An Answer settles an Approval.
type Answer struct {
	Decision Decision `json:"decision"`
	Feedback string   `json:"feedback,omitzero"` // for the model
	// Hunks, if present, limits an accepted patch to the hunks with these ids.
	Hunks []int `json:"hunks,omitzero"`
}

// A DynamicCall asks the editor to run one of its DynamicTools.
type DynamicCall struct {
	ThreadID  string `json:"threadId"`
	TurnID    string `json:"turnId"`
	ItemID    string `json:"itemId"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"` // a JSON object
}

// A DynamicResult answers a DynamicCall.
type DynamicResult struct {
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitzero"`
}
