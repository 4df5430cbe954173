package wire

import "agent-sidecar/internal/thread"

// PortParams name a forward.
type PortParams struct {
	ThreadID string `json:"threadId"`
	thread.PortRef
}

// Forwards lists a thread's forwarded ports.
type Forwards struct {
	Forwards []thread.Forward `json:"forwards"`
}
