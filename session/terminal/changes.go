package terminal

import (
	"context"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// Changes follows what one command does to files, for review and undo.
type Changes interface {
	// Watch is what the command must be started with.
	Watch() *machine.Watch
	// Await says that a call of that turn is about to wait on the command, as the one that starts it does.
	Await(ctx context.Context, turnID string) error
	// EndWait records the changes so far of a command that is still running. Later ones are in doubt.
	EndWait(ctx context.Context)

	// Exactly one of these three is called: when the command has exited, when it
	// is not known how it ended, or when it has surely not started.
	Exited(machine.Checkpoint)
	Lost()
	Forget()
	// Outlived says that the command has left a process behind, which nobody watches.
	Outlived()
	// TakenBack tells the user and the model of files that the machine has set aside.
	TakenBack([]machine.Takeback)

	// Files lists what has changed, for the command's item.
	Files() []thread.FileChange
	// News tells the model, in one line, what has changed since it last heard.
	News() string
}

// Unwatched is the Changes of a command that cannot write.
type Unwatched struct{}

// Watch asks for none.
func (Unwatched) Watch() *machine.Watch { return nil }

// Await does nothing.
func (Unwatched) Await(context.Context, string) error { return nil }

// EndWait does nothing.
func (Unwatched) EndWait(context.Context) {}

// Exited does nothing.
func (Unwatched) Exited(machine.Checkpoint) {}

// Lost does nothing.
func (Unwatched) Lost() {}

// Forget does nothing.
func (Unwatched) Forget() {}

// Outlived does nothing.
func (Unwatched) Outlived() {}

// TakenBack does nothing.
func (Unwatched) TakenBack([]machine.Takeback) {}

// Files is empty.
func (Unwatched) Files() []thread.FileChange { return nil }

// News is empty.
func (Unwatched) News() string { return "" }
