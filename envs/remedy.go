package envs

import (
	"errors"
	"strings"
)

// A RemedyError is a failure together with what the user can do about it.
// Its message has both, so whatever shows the error shows the remedy.
type RemedyError struct {
	Err    error
	Remedy string
}

// WithRemedy returns err as a [RemedyError], or as it is if remedy is empty.
func WithRemedy(err error, remedy string) error {
	if remedy == "" {
		return err
	}
	return &RemedyError{err, remedy}
}

func (e *RemedyError) Error() string { return e.Err.Error() + "\nFix: " + e.Remedy }
func (e *RemedyError) Unwrap() error { return e.Err }

// SplitRemedy returns the message of err without its remedy, and the remedy if it has one.
func SplitRemedy(err error) (problem, remedy string) {
	found, ok := errors.AsType[*RemedyError](err)
	if !ok {
		return err.Error(), ""
	}
	return strings.Replace(err.Error(), found.Error(), found.Err.Error(), 1), found.Remedy
}
