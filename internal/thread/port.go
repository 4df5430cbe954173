package thread

import "fmt"

// A PortRef names a forward of a thread.
type PortRef struct {
	EnvironmentID string `json:"environmentId"`
	// Port is the server's: on that machine or, with Reverse, on the user's.
	Port int `json:"port"`
	// Reverse lets that machine reach the user's port, instead of the user reaching its.
	Reverse bool `json:"reverse,omitzero"`
}

// A Forward is a port that has been made reachable.
type Forward struct {
	PortRef
	// URL is the address to open: on the user's machine or, with Reverse, outside the other's sandbox.
	URL string `json:"url"`
}

// Describe says in one line what leads where.
func (f Forward) Describe() string {
	if f.Reverse {
		return fmt.Sprintf("%s reaches your port %d", f.EnvironmentID, f.Port)
	}
	return fmt.Sprintf("%s:%d is at %s", f.EnvironmentID, f.Port, f.URL)
}

// PortListening says that a command keeps listening on a port that is not forwarded, so that an editor can offer to open it.
type PortListening struct {
	ThreadID      string `json:"threadId"`
	EnvironmentID string `json:"environmentId"`
	Port          int    `json:"port"`
	ItemID        string `json:"itemId"` // the command's
}

func (PortListening) isEvent() {}
