package program

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// UntilSignalled returns a context that ends when the process is asked to. It
// also turns SIGPIPE into a write error, so that clean-up is not cut short.
func UntilSignalled(ctx context.Context) (context.Context, context.CancelFunc) {
	// Ignoring the signal instead would be inherited by every command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}

// UntilInterrupted is UntilSignalled for a person at a terminal: a second Ctrl-C ends the process at once.
func UntilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := UntilSignalled(ctx)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
