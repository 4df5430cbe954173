package thread

import "fmt"

// ErrorKind tells an editor what it can offer after a refusal.
type ErrorKind string

// The kinds of refusal.
const (
	BadRequest ErrorKind = "badRequest" // the request or the configuration is wrong; nothing changed
	NotFound   ErrorKind = "notFound"   // there is no such thread, turn, terminal or file
	Busy       ErrorKind = "busy"       // a turn is running
	Locked     ErrorKind = "locked"     // another sidecar has the thread open; it can be forked
	Conflicted ErrorKind = "conflict"   // a file has changed since
)

// An Error is a refused request.
type Error struct {
	Kind   ErrorKind `json:"kind"`
	TurnID string    `json:"turnId,omitzero"` // of the turn that did not start
	// NoModel means that the user has yet to set up a model or its key.
	NoModel bool  `json:"noModel,omitzero"`
	Cause   error `json:"-"`
}

// Errorf returns an *Error of the given kind.
func Errorf(kind ErrorKind, format string, args ...any) error {
	return &Error{Kind: kind, Cause: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }
