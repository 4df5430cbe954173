// Package editortest drives the real binary from a test, as an editor would,
// with real remote environments. Only the model is scripted.
//
//	ed := editortest.Start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
//	ed.Model.Play(editortest.Exec("devbox", "touch a"), scripted.Say("done"))
//	ed.Prompt("go")
//	ed.NextApproval().Accept()
//	ed.Once(editortest.TurnEnded(), editortest.FileHas("devbox:a", ""))
//
// A wait fails at once when it can no longer succeed, and every event is
// checked against the protocol's promises about order. Call the methods from
// the test's own goroutine.
package editortest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// An Editor is a headless editor, its sidecar, and the stage that they are on.
type Editor struct {
	*stage.Stage
	Client *client.Editor
	// ThreadID is the thread that Prompt uses. If it is empty, Prompt starts one.
	ThreadID string

	tb     testing.TB
	ctx    context.Context
	adjust func(*client.Options)
	stderr string // a file
	killed bool
	// reading is held while a message is taken in.
	reading sync.Mutex

	mu       sync.Mutex
	state    State
	approver func(thread.Approval) thread.Answer
	changed  chan struct{} // holds a token when state has changed
}

// SetStage sets a stage that ends with the test.
func SetStage(tb testing.TB, plan stage.Plan) *stage.Stage {
	tb.Helper()
	s, err := stage.New(testrig.Context(tb), testrig.Binary(tb), plan)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		assert.NoError(tb, s.Model.Err(), "the model rejected a request")
		assert.NoError(tb, s.Close())
	})
	return s
}

// Start sets a stage and starts a sidecar on it.
func Start(tb testing.TB, plan stage.Plan) *Editor {
	tb.Helper()
	return Join(tb, SetStage(tb, plan), nil)
}

// Join starts a sidecar on an existing stage. If routes is not nil, it adds
// handlers for the sidecar's requests, such as dynamic tools and diagnostics.
func Join(tb testing.TB, s *stage.Stage, routes func(*rpc.Routes)) *Editor {
	tb.Helper()
	return JoinWith(tb, s, func(options *client.Options) {
		if routes != nil {
			routes(&options.Routes)
		}
	})
}

// JoinWith is Join for an editor whose options are adjusted, as to share its threads.
func JoinWith(tb testing.TB, s *stage.Stage, adjust func(*client.Options)) *Editor {
	tb.Helper()
	e := &Editor{
		Stage: s, tb: tb, ctx: testrig.Context(tb), adjust: adjust,
		stderr: filepath.Join(tb.TempDir(), "stderr"), changed: make(chan struct{}, 1),
	}
	e.launch()
	tb.Cleanup(func() {
		if e.Quit(); e.Client.Stayed() {
			e.Kill()
		}
		assert.Empty(tb, e.State().faults, "the sidecar broke the protocol")
		assert.NotRegexp(tb, `msg=(panic|"a handler panicked")`, e.Stderr(), "the sidecar survives a panic, but no test may cause one")
		if tb.Failed() {
			tb.Logf("what the editor saw:\n%s\nthe sidecar's stderr:\n%s", e.State(), e.Stderr())
		}
	})
	return e
}

func (e *Editor) launch() {
	e.tb.Helper()
	stderr, err := os.OpenFile(e.stderr, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(e.tb, err)
	defer stderr.Close()
	var life int
	e.update(func(s *State) {
		life = s.life + 1
		*s = State{life: life, faults: s.faults}
	})
	options := client.Options{
		Program: testrig.Binary(e.tb), Workspace: e.Dir(thread.LocalID), Stderr: stderr,
		Env: append([]string{"AGENT_SIDECAR_LOG=info"}, e.Environ()...),
		Notified: func(method string, params []byte, event thread.Event) {
			e.reading.Lock()
			defer e.reading.Unlock()
			e.update(func(s *State) {
				if s.life == life {
					s.record(method, params, event)
				}
			})
		},
		Approve: func(ctx context.Context, request thread.Approval) thread.Answer { return e.approve(ctx, life, request) },
	}
	e.adjust(&options)
	e.Client, err = client.Start(e.ctx, options)
	require.NoError(e.tb, err, e.Stderr())
	e.killed = false
}

// Quit shuts the sidecar down, and requires a clean exit.
func (e *Editor) Quit() {
	e.tb.Helper()
	if err := e.Client.Close(); !e.killed {
		assert.NoError(e.tb, err)
	}
}

// Kill ends the sidecar with SIGKILL.
func (e *Editor) Kill() {
	e.killed = true
	e.Client.Kill()
}

// Crash ends the editor with no last word, and leaves the sidecar to notice.
func (e *Editor) Crash() {
	e.killed = true
	e.Client.Abandon()
}

// StopReading leaves the sidecar's stdout unread until resume is called.
func (e *Editor) StopReading() (resume func()) {
	e.reading.Lock()
	return e.reading.Unlock
}

// Restart quits the sidecar, if it still runs, and starts another with no
// buffers, events or open threads. ThreadID stays, to be resumed.
func (e *Editor) Restart() {
	e.tb.Helper()
	e.Quit()
	e.launch()
}

// Stderr returns what the sidecar has logged.
func (e *Editor) Stderr() string { return testrig.ReadFile(e.tb, e.stderr) }

// Try sends a request.
func Try[P, R any](e *Editor, method wire.Request[P, R], params P) (R, error) {
	return rpc.Call(e.ctx, e.Client.Conn(), method, params)
}

// Call sends a request that must succeed.
func Call[P, R any](e *Editor, method wire.Request[P, R], params P) R {
	e.tb.Helper()
	result, err := Try(e, method, params)
	require.NoError(e.tb, err, string(method))
	return result
}

// StartThread starts a thread and makes it the current one.
func (e *Editor) StartThread(settings thread.Update) thread.State {
	e.tb.Helper()
	state := Call(e, wire.ThreadStart, wire.ThreadStartParams{Settings: settings})
	e.ThreadID = state.ThreadID
	return state
}

// Resume makes a thread that the editor does not follow yet the current one, with its latest turn.
func (e *Editor) Resume(threadID string) (snapshot wire.Snapshot) {
	e.tb.Helper()
	require.NoError(e.tb, e.Client.Resume(e.ctx, threadID, func(seen wire.Snapshot) {
		snapshot = seen
		e.update(func(s *State) {
			if s.transcript.Restore(seen.Turns); len(seen.Turns) > 0 {
				s.current = seen.Turns[len(seen.Turns)-1].TurnID
			}
		})
	}))
	e.ThreadID = snapshot.ThreadID
	return snapshot
}

// Thread names the current thread, which it starts if there is none.
func (e *Editor) Thread() wire.ThreadParams {
	e.tb.Helper()
	if e.ThreadID == "" {
		e.StartThread(thread.Update{})
	}
	return wire.ThreadParams{ThreadID: e.ThreadID}
}

// Text is a user's message.
func Text(text string) []thread.Input { return []thread.Input{{Type: thread.TextInput, Text: text}} }

// Prompt starts a turn, makes it the current one, and returns its id.
func (e *Editor) Prompt(text string) string {
	e.tb.Helper()
	return e.Follow(Call(e, wire.TurnStart, wire.TurnStartParams{ThreadID: e.Thread().ThreadID, Input: Text(text)}))
}

// Follow makes a turn that some request started the current one, and returns its id.
func (e *Editor) Follow(turn wire.TurnResult) string {
	e.update(func(s *State) { s.current = turn.TurnID })
	return turn.TurnID
}

// End waits for the current turn to end, however it does.
func (e *Editor) End() thread.Turn {
	e.tb.Helper()
	return e.Await(TurnEnded()).Turn()
}

// Turn plays a whole turn, which must complete.
func (e *Editor) Turn(text string, replies ...scripted.Reply) thread.Turn {
	e.tb.Helper()
	e.Model.Play(replies...)
	e.Prompt(text)
	turn := e.End()
	require.Equal(e.tb, thread.Completed, turn.Status, turn.Error)
	return turn
}

// Interrupt interrupts the current turn and waits for its end.
func (e *Editor) Interrupt() thread.Turn {
	e.tb.Helper()
	Call(e, wire.TurnInterrupt, e.Thread())
	return e.Await(turnEnded(false)).Turn()
}

// LastRequest returns the latest request that the model got.
func (e *Editor) LastRequest() scripted.Request {
	e.tb.Helper()
	requests := e.Model.Requests()
	require.NotEmpty(e.tb, requests, "the model got no request")
	return requests[len(requests)-1]
}

// Items returns those of a turn's items that have the given type.
func Items(turn thread.Turn, itemType thread.ItemType) []thread.Item {
	return slices.DeleteFunc(slices.Clone(turn.Items), func(item thread.Item) bool { return item.Type != itemType })
}

// Exec is a reply that runs a command on an environment, or with "" on the primary, and waits long for its end.
func Exec(environmentID, command string) scripted.Reply {
	arguments := map[string]any{"cmd": command, "yield_time_ms": 30_000}
	if environmentID != "" {
		arguments["environment_id"] = environmentID
	}
	return scripted.Use("exec_command", arguments)
}

// Patch is a reply that applies the operations, which end in a newline, on an environment or with "" on the primary.
func Patch(environmentID, operations string) scripted.Reply {
	if environmentID != "" {
		operations = "*** Environment ID: " + environmentID + "\n" + operations
	}
	return scripted.Use("apply_patch", map[string]any{"input": "*** Begin Patch\n" + operations + "*** End Patch\n"})
}

// Read returns a file's text. Here and below, "a.txt" is local and "devbox:a.txt" remote.
func (e *Editor) Read(name string) string {
	e.tb.Helper()
	return testrig.ReadFile(e.tb, e.Path(name))
}

// Write writes a file behind the sidecar's back.
func (e *Editor) Write(name, text string) {
	e.tb.Helper()
	testrig.WriteFile(e.tb, e.Path(name), text)
}

// Open opens a local file in a buffer.
func (e *Editor) Open(name string) {
	e.tb.Helper()
	require.NoError(e.tb, e.Client.Open(name))
}

// Edit gives a local file's buffer, which it opens if need be, unsaved text.
// It returns once the sidecar has heard.
func (e *Editor) Edit(name, text string) {
	e.tb.Helper()
	e.Open(name)
	require.NoError(e.tb, e.Client.Edit(name, text))
	_, _ = Try(e, wire.EnvironmentList, wire.Empty{}) // any answer shows that what came before was handled
}

// Save saves a buffer.
func (e *Editor) Save(name string) {
	e.tb.Helper()
	require.NoError(e.tb, e.Client.Save(name))
}

// Buffer returns a buffer's text.
func (e *Editor) Buffer(name string) string {
	e.tb.Helper()
	text, err := e.Client.Text(name)
	require.NoError(e.tb, err)
	return text
}
