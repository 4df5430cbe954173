package session

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == mcpServerArgument {
		serveTestMCP()
		return
	}
	// The user's own skills and machines must not reach the tests.
	_ = os.Setenv("HOME", "/nonexistent")
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "CODEX_") || strings.Contains(name, "EXEC_SERVER") || strings.HasSuffix(name, "_API_KEY") {
			_ = os.Unsetenv(name)
		}
	}
	testrig.Main(m)
}

// unconfined is config.toml for tests that are not about approvals or the sandbox.
const unconfined = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"

// A rig is a Host with real machines, a scripted model and a recording editor.
type rig struct {
	*recordingEditor
	t          *testing.T
	ctx        context.Context
	root       string // holds home, state, and a folder for each machine
	model      *scripted.Server
	host       *Host
	session    *Session
	attachment *Attachment
	hostEvents *feed.Subscription
	remotes    string // environments.toml so far
}

// newRig has only the machine local, and no thread yet. files are below the root.
func newRig(t *testing.T, configTOML string, files map[string]string) *rig {
	t.Helper()
	model, err := scripted.Start()
	require.NoError(t, err)
	r := &rig{recordingEditor: newRecordingEditor(), t: t, ctx: testrig.Context(t), root: testrig.Dir(t, files), model: model}
	require.NoError(t, os.MkdirAll(r.path("local"), 0o755))
	r.write("home/config.toml", model.Config("")+configTOML)
	r.newHost()
	t.Cleanup(func() {
		r.host.Close()
		model.Close()
		assert.NoError(t, model.Err(), "the model refused a request")
	})
	return r
}

// newHost is a new start of the sidecar.
func (r *rig) newHost() {
	r.host = NewHost(config.Dirs{Config: r.path("home"), State: r.path("state")}, slog.New(slog.DiscardHandler))
	r.host.patience = patience{slack: time.Hour, limit: time.Hour} // so that a busy test machine passes for no stall
	r.hostEvents = r.host.Watch(r.Notify)
}

// attach makes the rig's editor follow a thread.
func (r *rig) attach(s *Session) Snapshot {
	attachment, snapshot, resume := s.Attach(Client{Notify: r.Notify, Asker: r.recordingEditor, CallTool: r.CallTool})
	r.session, r.attachment = s, attachment
	resume()
	return snapshot
}

func (r *rig) path(name string) string { return filepath.Join(r.root, name) }
func (r *rig) write(name, text string) { testrig.WriteFile(r.t, r.path(name), text) }
func (r *rig) read(name string) string { return testrig.ReadFile(r.t, r.path(name)) }

// addRemote adds a real exec-server, whose commands have MACHINE set to id.
// It starts once the shell script before has run.
func (r *rig) addRemote(id, before, extraTOML string) {
	require.NoError(r.t, os.MkdirAll(r.path(id), 0o755))
	script := fmt.Sprintf("%s\nexec %s exec-server --listen stdio", before, testrig.Binary(r.t))
	r.remotes += fmt.Sprintf("[[environments]]\nid = %q\nprogram = 'sh'\nargs = ['-c', %q]\nenv.MACHINE = %q\nworkdir = %q\ninitialize_timeout_sec = 90\n%s\n",
		id, script, id, r.path(id), extraTOML)
	r.write("home/environments.toml", r.remotes)
}

// start opens the thread.
func (r *rig) start(update thread.Update) *rig {
	r.t.Helper()
	started, err := r.host.Start(machine.Path(r.path("local")), update)
	require.NoError(r.t, err)
	r.attach(started)
	return r
}

// awaitBox waits until the machine "box" is connected.
func (r *rig) awaitBox() {
	r.t.Helper()
	awaitEvent(r, func(e thread.EnvironmentChanged) bool { return e.ID == "box" && e.Status == thread.Ready })
}

// prompt starts a turn that the model answers with replies, and returns its id.
func (r *rig) prompt(words string, replies ...scripted.Reply) string {
	r.t.Helper()
	if r.session == nil {
		r.start(thread.Update{})
	}
	r.model.Play(replies...)
	id, err := r.session.StartTurn(Prompt{Input: text(words)})
	require.NoError(r.t, err)
	return id
}

// turn runs a whole turn, which must complete, and returns the model's last request.
func (r *rig) turn(words string, replies ...scripted.Reply) scripted.Request {
	r.t.Helper()
	return r.complete(r.prompt(words, replies...))
}

func (r *rig) complete(turnID string) scripted.Request {
	r.t.Helper()
	outcome := r.awaitEnd(turnID)
	require.Equal(r.t, thread.Completed, outcome.Status, outcome.Error)
	requests := r.model.Requests()
	return requests[len(requests)-1]
}

func (r *rig) awaitEnd(turnID string) thread.Outcome {
	r.t.Helper()
	return awaitEvent(r, func(e thread.TurnCompleted) bool { return e.TurnID == turnID }).Outcome
}

// awaitRequest waits for the model's nth request, counting from 1.
func (r *rig) awaitRequest(n int) scripted.Request {
	r.t.Helper()
	request, err := r.model.Await(r.ctx, n)
	require.NoError(r.t, err)
	return request
}

// awaitOutput waits until some item's deltas contain want.
func (r *rig) awaitOutput(want string) {
	r.t.Helper()
	streamed := map[string]string{}
	awaitEvent(r, func(e thread.ItemDelta) bool {
		streamed[e.ItemID] += e.Text
		return strings.Contains(streamed[e.ItemID], want)
	})
}

// items returns the completed items of one type.
func (r *rig) items(kind thread.ItemType) []thread.Item {
	var items []thread.Item
	for _, e := range eventsOf[thread.ItemCompleted](r) {
		if e.Item.Type == kind {
			items = append(items, e.Item)
		}
	}
	return items
}

func text(words string) []thread.Input { return []thread.Input{{Type: thread.TextInput, Text: words}} }

type args = map[string]any

// shell is a reply that runs a command and waits for it for as long as it may.
func shell(environmentID, cmd string) scripted.Reply {
	return scripted.Use("exec_command", args{"cmd": cmd, "environment_id": environmentID, "yield_time_ms": 30_000})
}

func done() scripted.Reply { return scripted.Say("done") }

// held keeps a reply back until release is called.
func held(reply scripted.Reply) (_ scripted.Reply, release func()) {
	hold := make(chan struct{})
	reply.Hold = hold
	return reply, func() { close(hold) }
}

// A recordingEditor keeps every event, and hands approvals to the test.
type recordingEditor struct {
	// approve and callTool, if set before a turn, answer the sidecar's requests.
	approve  func(context.Context, thread.Approval) (thread.Answer, error)
	callTool func(thread.DynamicCall) (thread.DynamicResult, error)

	mu      sync.Mutex
	events  []thread.Event
	changed chan struct{}
}

func newRecordingEditor() *recordingEditor { return &recordingEditor{changed: make(chan struct{})} }

func (e *recordingEditor) Notify(event thread.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, event)
	close(e.changed)
	e.changed = make(chan struct{})
}

func (e *recordingEditor) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	if e.approve == nil {
		return thread.Answer{}, fmt.Errorf("the test expects no approval, but got %q", approval.Title)
	}
	return e.approve(ctx, approval)
}

func (e *recordingEditor) CallTool(_ context.Context, call thread.DynamicCall) (thread.DynamicResult, error) {
	return e.callTool(call)
}

func (e *recordingEditor) snapshot() ([]thread.Event, <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.events), e.changed
}

// eventsOf returns all that have been published so far.
func eventsOf[E thread.Event](r *rig) []E {
	r.hostEvents.Flush(r.ctx)
	r.attachment.Flush(r.ctx)
	var found []E
	events, _ := r.snapshot()
	for _, event := range events {
		if e, ok := event.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

// awaitEvent shows match every event of one type, from the first, until it accepts one.
func awaitEvent[E thread.Event](r *rig, match func(E) bool) E {
	r.t.Helper()
	for seen := 0; ; {
		events, changed := r.snapshot()
		for ; seen < len(events); seen++ {
			if e, ok := events[seen].(E); ok && match(e) {
				return e
			}
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
			require.FailNow(r.t, "the event never came", "waiting for a %T after %+v", *new(E), events)
		}
	}
}
