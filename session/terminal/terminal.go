// Package terminal keeps a thread's processes: it shows their output live,
// holds it for the model, and lets the user attach to them.
package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/internal/echo"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

const (
	// liveLimit is how much of a command's output is streamed into its item.
	liveLimit = 256 << 10
	// itemLimit is how much of it the finished item keeps.
	itemLimit = 32 << 10

	// When a command exits but a child of its lives on, it counts as
	// ended once the output has paused for drainPause, or after drainLimit.
	drainPause = 500 * time.Millisecond
	drainLimit = 2 * time.Second
)

// LostOutput tells of a gap in a command's output.
const LostOutput = "Some output was lost while the link was down, and is not counted below"

// ErrStopped is the End.Err of a command whose turn was interrupted.
var ErrStopped = errors.New("the command was stopped")

// Hooks connect a Terminal to its item and to the Orchestrator.
type Hooks struct {
	Output func(text string)
	Ended  func(End)
	Warn   func(message string)
	// Listening, if set, hears of each port on which the command keeps listening.
	Listening func(port int)
	// Dial decides whether the process may reach a host. If it is nil, none may be.
	Dial func(context.Context, machine.Dial) bool
	// Hosts returns what a job may reach while nobody is there to decide. It may be nil.
	Hosts func() machine.Hosts
}

// End is how a command ended.
type End struct {
	Exit     *machine.Exit // nil if that is not known
	Err      error
	Duration time.Duration
	Text     string              // the beginning and end of its output
	Files    []thread.FileChange // what it changed
	Outlived bool                // it has left a process in the background
}

// Show makes item that of a command which has ended so.
func (end End) Show(item *thread.Item, command thread.Command) {
	command.DurationMs = end.Duration.Milliseconds()
	if end.Exit != nil {
		command.ExitCode, command.Signal = &end.Exit.Code, end.Exit.Signal
	}
	item.Command, item.Text, item.Changes = &command, end.Text, end.Files
	switch {
	case errors.Is(end.Err, job.ErrReleased):
	case errors.Is(end.Err, ErrStopped):
		item.Status = thread.Interrupted
	case end.Err != nil:
		item.Status, item.Error = thread.Failed, end.Err.Error()
	case end.Exit.Code != 0:
		item.Status = thread.Failed
	}
}

// A Terminal is one command of the model's, from its start until its last descendant ends.
type Terminal struct {
	thread.Terminal
	// Profile is what the process is confined to, if anything.
	Profile sandbox.Profile
	// Fingerprint is that of the machine that it runs on.
	Fingerprint string
	Changes     Changes

	turnID  string
	process envs.Process
	link    func() envs.Status
	job     *job.Process // process, if it is detached
	secrets *secret.Masker
	hooks   Hooks
	started time.Time
	ended   chan struct{} // closed once end is set
	closed  chan struct{} // closed once there can be no more output

	mu       sync.Mutex       // guards the rest, and orders calls of hooks and events for watchers
	whole    termtext.Capture // for the item
	unread   termtext.Capture // for the model
	masking  *secret.Stream   // of unread, since a read may end within a secret
	live     termtext.Stream
	liveSize int
	echo     echo.Filter
	watchers []*feed.Subscription
	output   thread.TerminalOutput // without Data
	exit     *machine.Exit
	stopped  bool
	end      *End
	// announced means that the model has heard of the end, though it has not read the output.
	announced bool
	released  bool // the job runs on without us

	lost, lostUnread bool // whole, and unread, have a gap
}

// pump reads the process until its output closes, no faster than the clients take that.
func (t *Terminal) pump(ctx context.Context, events *feed.Feed) {
	var dials sync.WaitGroup
	defer dials.Wait()
	ctx, cancel := context.WithCancel(ctx) // withdraws open questions about dials
	defer cancel()

	var drain *time.Timer
	var drainBy time.Time
	for {
		events.AwaitRoom(ctx)
		event, err := t.process.Next(ctx)
		switch {
		case err != nil:
			if drain != nil {
				drain.Stop()
			} else {
				t.Changes.Lost()
			}
			t.mu.Lock()
			t.released = t.job != nil && (errors.Is(err, job.ErrReleased) || ctx.Err() != nil)
			t.mu.Unlock()
			t.finish(err)
			return
		case event.Dial != nil:
			dials.Go(func() {
				allow := t.hooks.Dial != nil && t.hooks.Dial(ctx, *event.Dial)
				_ = t.process.AnswerDial(ctx, event.Dial.ID, allow) // an unanswered dial is refused
				t.refreshHosts()
			})
		case event.Exit != nil:
			t.Changes.Exited(event.Exit.Checkpoint)
			t.mu.Lock()
			t.exit = event.Exit
			t.mu.Unlock()
			drainBy = time.Now().Add(drainLimit)
			drain = time.AfterFunc(drainPause, func() {
				t.Changes.Outlived()
				t.finish(nil)
			})
		case event.Secrets != nil:
			t.secrets.Learn(event.Secrets...)
		case event.TakenBack != nil:
			t.Changes.TakenBack(event.TakenBack)
		case event.Warning != "":
			t.hooks.Warn(event.Warning)
		case event.Listening != 0:
			if t.hooks.Listening != nil {
				t.hooks.Listening(int(event.Listening))
			}
		case event.Dropped:
			t.addGap()
		default:
			t.add(event.Data)
			if drain != nil && time.Now().Before(drainBy) {
				drain.Reset(drainPause)
			}
		}
	}
}

func (t *Terminal) add(raw []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.showLocked(raw, t.watchers...)
	t.keepLocked(t.echo.Hide(raw))
}

// addGap notes that output was lost. The notice marks the place, but may be cut
// out or drawn over like any output, so the fact is kept beside it.
func (t *Terminal) addGap() {
	notice := []byte("\r\n[output was lost here while the link was down]\r\n")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.showLocked(notice, t.watchers...)
	t.lost, t.lostUnread = true, true
	t.keepLocked(notice)
}

// keepLocked holds output for the item and the model, and streams it.
func (t *Terminal) keepLocked(raw []byte) {
	t.whole.Add(raw)
	if t.end != nil {
		return
	}
	t.unread.Add(raw)
	room := liveLimit - t.liveSize
	if room < 0 {
		return
	}
	t.liveSize += len(raw)
	text := t.live.Text(raw[:min(len(raw), room)])
	if len(raw) > room {
		text += thread.LiveOutputStops
	}
	if text != "" {
		t.hooks.Output(text)
	}
}

// finish ends the command, once. The cause is why its output has closed, or nil if a child keeps that open.
func (t *Terminal) finish(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.end != nil {
		return
	}
	end := End{Exit: t.exit, Duration: time.Since(t.started), Files: t.Changes.Files(), Outlived: cause == nil}
	switch {
	case t.exit == nil && t.released:
		end.Err = job.ErrReleased
	case t.stopped:
		end.Err = ErrStopped
	case t.exit == nil && errors.Is(cause, io.EOF):
		end.Err = errors.New("the executor did not say how the command ended")
	case t.exit == nil:
		end.Err = cause
	}
	end.Text, _ = t.whole.Take(itemLimit, true)
	if t.lost {
		end.Text = "[" + LostOutput + "]\n" + end.Text
	}
	t.end = &end
	close(t.ended) // first, so that a turn which follows the client's news of the end is told of it too
	t.hooks.Ended(end)
}

// A Reading is the output since the last one and, if the command is over, its end.
type Reading struct {
	Text    string
	RawSize int64
	Lost    bool // some never arrived, and RawSize leaves it out
	End     *End
}

// OutOfTouch says why the command may have ended unseen, or nothing if its machine is connected.
func (t *Terminal) OutOfTouch() string {
	status := t.link()
	if status.State == thread.Ready {
		return ""
	}
	cause := ""
	if status.Err != nil {
		problem, _ := envs.SplitRemedy(status.Err)
		cause = fmt.Sprintf(" (%.300s)", problem)
	}
	return t.EnvironmentID + " is not connected" + cause + ", so the command may have ended since it was last seen"
}

// Ended is closed once the command is over. Its children may still run.
func (t *Terminal) Ended() <-chan struct{} { return t.ended }

// announce returns the End if it is news. That of an interrupted command is not.
func (t *Terminal) announce() *End {
	if !isClosed(t.ended) { // which needs no lock, while a slow client may hold it
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.announced || errors.Is(t.end.Err, ErrStopped) {
		return nil
	}
	t.announced = true
	return t.end
}

func (t *Terminal) read(limit int) Reading {
	t.mu.Lock()
	defer t.mu.Unlock()
	text, size := t.unread.Take(limit, t.end != nil)
	lost := t.lostUnread
	t.lostUnread = false
	return Reading{Text: t.masking.Next(text, t.end != nil), RawSize: size, Lost: lost, End: t.end}
}

// Write types input. A command without a terminal takes nothing but Ctrl-C.
func (t *Terminal) Write(ctx context.Context, input []byte) error {
	return t.write(ctx, input, false)
}

// WriteAsUser is Write for input that the model and the rollout must not see.
func (t *Terminal) WriteAsUser(ctx context.Context, input []byte) error {
	return t.write(ctx, input, true)
}

func (t *Terminal) write(ctx context.Context, input []byte, byUser bool) error {
	switch {
	case t.TTY:
		t.mu.Lock()
		t.echo.Expect(input, byUser)
		t.mu.Unlock()
		if byUser && t.job != nil {
			return t.job.WriteAsUser(ctx, input)
		}
		return t.process.Write(ctx, input)
	case string(input) == "\x03":
		return t.process.Interrupt(ctx)
	default:
		return errors.New("this command takes no input, because it was started without a terminal (tty)")
	}
}

// Resize changes the size of the terminal, if there is one.
func (t *Terminal) Resize(ctx context.Context, size machine.Size) error {
	if !t.TTY {
		return nil
	}
	t.mu.Lock()
	t.echo.ExpectRedraw()
	t.mu.Unlock()
	return t.process.Resize(ctx, size)
}

// Kill ends the command and all that it started.
func (t *Terminal) Kill(ctx context.Context) error { return t.process.Terminate(ctx) }

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
