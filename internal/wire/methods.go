// Package wire is the editor protocol: its method names and the shapes of their
// params and results. docs/protocol.md says what they mean.
package wire

import (
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
)

// Version rises only when an editor written for an earlier one would break.
const Version = 1

// A Request is a method whose params are a P and whose result is an R.
type Request[P, R any] = rpc.Method[P, R]

// Requests from the editor to the sidecar.
const (
	ThreadStart   Request[ThreadStartParams, thread.State]  = "agent/thread/start"
	ThreadUpdate  Request[ThreadUpdateParams, thread.State] = "agent/thread/update"
	ThreadResume  Request[ThreadParams, Snapshot]           = "agent/thread/resume"
	ThreadFork    Request[TurnParams, Snapshot]             = "agent/thread/fork"
	ThreadRewind  Request[ThreadRewindParams, Rewound]      = "agent/thread/rewind"
	ThreadRead    Request[ThreadReadParams, thread.Page]    = "agent/thread/read"
	ThreadList    Request[ThreadListParams, Threads]        = "agent/thread/list"
	ThreadRename  Request[ThreadRenameParams, Empty]        = "agent/thread/rename"
	ThreadCompact Request[ThreadParams, TurnResult]         = "agent/thread/compact"
	ThreadClose   Request[ThreadParams, Empty]              = "agent/thread/close"
	ThreadDelete  Request[ThreadParams, Empty]              = "agent/thread/delete"

	TurnStart     Request[TurnStartParams, TurnResult]    = "agent/turn/start"
	TurnSteer     Request[TurnSteerParams, TurnResult]    = "agent/turn/steer"
	TurnWithdraw  Request[MessageParams, Empty]           = "agent/turn/withdraw"
	TurnInterrupt Request[ThreadParams, Empty]            = "agent/turn/interrupt"
	TurnContinue  Request[ThreadUpdateParams, TurnResult] = "agent/turn/continue"
	TurnRetry     Request[TurnRetryParams, TurnResult]    = "agent/turn/retry"
	TurnContext   Request[TurnParams, thread.TurnReport]  = "agent/turn/context"
	TurnUndo      Request[TurnUndoParams, thread.Undo]    = "agent/turn/undo"
	TurnRedo      Request[ThreadParams, thread.Undo]      = "agent/turn/redo"
	PlanExecute   Request[ThreadParams, TurnResult]       = "agent/plan/execute"

	CodeReview    Request[CodeReviewParams, TurnResult] = "agent/codeReview/start"
	WorktreeApply Request[ThreadParams, TurnResult]     = "agent/worktree/apply"

	ReviewRead    Request[ReviewReadParams, thread.Review]    = "agent/review/read"
	ReviewResolve Request[ReviewResolveParams, thread.Review] = "agent/review/resolve"
	FileRead      Request[FileReadParams, FileText]           = "agent/file/read"
	FileLocate    Request[FileReadParams, FileMatches]        = "agent/file/locate"
	TextMerge     Request[MergeParams, Merged]                = "agent/text/merge"
	FileSearch    Request[FileSearchParams, FileMatches]      = "agent/file/search"

	FileStat  Request[FileReadParams, thread.FileInfo]   = "agent/file/stat"
	FileList  Request[FileReadParams, thread.Folder]     = "agent/file/list"
	FileLoad  Request[FileReadParams, thread.LoadedFile] = "agent/file/load"
	FileWrite Request[FileWriteParams, thread.FileInfo]  = "agent/file/write"

	MachineList   Request[ThreadParams, Machines]      = "agent/machine/list"
	MachineAdd    Request[MachineAddParams, Report]    = "agent/machine/add"
	MachineUse    Request[MachineUseParams, Report]    = "agent/machine/use"
	MachineRemove Request[MachineRemoveParams, Report] = "agent/machine/remove"
	JobList       Request[JobListParams, Jobs]         = "agent/job/list"
	JobStop       Request[JobParams, Empty]            = "agent/job/stop"

	TerminalList   Request[ThreadParams, Terminals]     = "agent/terminal/list"
	TerminalAttach Request[TerminalParams, Empty]       = "agent/terminal/attach"
	TerminalDetach Request[TerminalParams, Empty]       = "agent/terminal/detach"
	TerminalWrite  Request[TerminalWriteParams, Empty]  = "agent/terminal/write"
	TerminalResize Request[TerminalResizeParams, Empty] = "agent/terminal/resize"
	TerminalKill   Request[TerminalParams, Empty]       = "agent/terminal/kill"

	PortList    Request[ThreadParams, Forwards]     = "agent/port/list"
	PortForward Request[PortParams, thread.Forward] = "agent/port/forward"
	PortStop    Request[PortParams, Empty]          = "agent/port/stop"

	EnvironmentList      Request[Empty, Environments]                      = "agent/environment/list"
	EnvironmentConfigure Request[EnvironmentConfigureParams, thread.State] = "agent/environment/configure"
	ModelList            Request[Empty, Providers]                         = "agent/model/list"
	ModelCheck           Request[ModelCheckParams, Models]                 = "agent/model/check"
	ModelDefault         Request[Empty, thread.ModelChoice]                = "agent/model/default"
	ModelSave            Request[ModelSaveParams, Empty]                   = "agent/model/save"
	ModelForgetKeys      Request[ForgetKeysParams, Empty]                  = "agent/model/forgetKeys"
	SkillList            Request[ThreadParams, Skills]                     = "agent/skill/list"
	MCPList              Request[ThreadParams, MCPServers]                 = "agent/mcp/list"
	MCPLogin             Request[MCPLoginParams, MCPLoginPage]             = "agent/mcp/login"
	MCPAwaitLogin        Request[MCPLoginParams, thread.MCPServer]         = "agent/mcp/awaitLogin"
)

// Requests from the sidecar to the editor.
const (
	ApprovalRequest Request[thread.Approval, thread.Answer]           = "agent/approval/request"
	ToolCall        Request[thread.DynamicCall, thread.DynamicResult] = "agent/tool/call"
	DiagnosticsRead Request[DiagnosticsParams, Diagnostics]           = "agent/diagnostics/read"
)

// A Notification is a method from the editor that has no answer, and whose params are a P.
type Notification[P any] string

// BufferState follows textDocument/didOpen, and every change in whether a buffer has unsaved text.
const BufferState Notification[BufferStateParams] = "agent/buffer/state"

// ThreadStale is the notification of a thread.Stale.
const ThreadStale = "agent/thread/stale"

// Notifications maps each notification from the sidecar to the zero value of its params.
func Notifications() map[string]thread.Event {
	return map[string]thread.Event{
		"agent/thread/changed":      thread.StateChanged{},
		ThreadStale:                 thread.Stale{},
		"agent/turn/started":        thread.TurnStarted{},
		"agent/turn/retrying":       thread.Retrying{},
		"agent/turn/waiting":        thread.Waiting{},
		"agent/turn/completed":      thread.TurnCompleted{},
		"agent/item/started":        thread.ItemStarted{},
		"agent/item/updated":        thread.ItemUpdated{},
		"agent/item/delta":          thread.ItemDelta{},
		"agent/item/completed":      thread.ItemCompleted{},
		"agent/approval/resolved":   thread.ApprovalResolved{},
		"agent/environment/changed": thread.EnvironmentChanged{},
		"agent/files/changed":       thread.FilesChanged{},
		"agent/terminal/output":     thread.TerminalOutput{},
		"agent/terminal/closed":     thread.TerminalClosed{},
		"agent/port/listening":      thread.PortListening{},
		"agent/warning":             thread.Warning{},
	}
}
