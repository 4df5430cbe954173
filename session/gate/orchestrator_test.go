package gate

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// A judged machine is only asked what it can confine: the gate runs nothing itself.
type judged struct {
	envs.Environment
	id, backend, gap string
}

func (m judged) ID() string                   { return m.id }
func (judged) Files() envs.ExecutorFileSystem { return nil }

func (m judged) Sandbox(context.Context, string) (machine.SandboxSupport, error) {
	return machine.SandboxSupport{Backend: m.backend, Gap: m.gap}, nil
}

// A bench is a Thread without a Session.
type bench struct {
	*Orchestrator
	turn    *Turn
	running bool
	answer  thread.Decision
	// recordErr is what storing a decision fails with.
	recordErr error

	mu      sync.Mutex
	asked   []thread.Approval
	decided []rollout.Decision
}

func newBench(t *testing.T, update thread.Update) *bench {
	dirs := config.Dirs{Config: t.TempDir(), State: t.TempDir()}
	file, err := config.Load(dirs)
	require.NoError(t, err)
	var members []envs.Member
	for _, m := range []judged{{id: "box", backend: sandbox.Bubblewrap}, {id: "bare"}, {id: "old", backend: sandbox.Bubblewrap, gap: "It leaks."}} {
		members = append(members, envs.Member{Environment: m, Selection: thread.Selection{EnvironmentID: m.id, Cwd: "/work"}})
	}
	version, err := settings.New(&settings.Setup{
		Config: file, Catalog: model.NewCatalog(nil, nil, func(string) string { return "" }), Manager: envs.NewManager("box", members...),
		Policy: settings.ExecPolicy{SavedFile: filepath.Join(dirs.State, "saved")},
	}, "/", update)
	require.NoError(t, err)

	b := &bench{running: true, answer: thread.Decline}
	b.Orchestrator = New(b)
	b.turn = &Turn{Version: version, Environments: version.Snapshot(nil), Asking: func() func() { return func() {} }}
	b.turn.Ctx, b.turn.Cancel = context.WithCancel(t.Context())
	return b
}

func (b *bench) Approve(_ context.Context, approval thread.Approval) (thread.Answer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.asked = append(b.asked, approval)
	return thread.Answer{Decision: b.answer}, nil
}

func (b *bench) Record(_ string, decision rollout.Decision) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decided = append(b.decided, decision)
	return b.recordErr
}

func (b *bench) Current() (*Turn, settings.Version) {
	if !b.running {
		return nil, b.turn.Version
	}
	return b.turn, b.turn.Version
}

func (*bench) Warn(string) {}

func (b *bench) place(id string) *envs.Place {
	selection, _ := settings.Find(b.turn.Settings.Environments, id)
	return b.turn.Environments.Place(selection, machine.Info{Home: "/home/user", Shell: machine.Shell{Path: "/bin/sh"}})
}

func (b *bench) command(id, script string) tool.RunCommand {
	return tool.RunCommand{Place: b.place(id), Cwd: "/work", Shell: "/bin/sh", Script: script}
}

// pass returns the grant of each attempt. Those that are confined fail with confinedErr.
func (b *bench) pass(action tool.Action, confinedErr error) (grants []tool.Grant, err error) {
	err = b.Pass(b.turn.Ctx, b.turn, "item", action, func(grant tool.Grant) error {
		if grants = append(grants, grant); grant.Profile.Confines() {
			return confinedErr
		}
		return nil
	})
	return grants, err
}

func TestEveryKindOfActionIsRecordedBeforeItRuns(t *testing.T) {
	b := newBench(t, thread.Update{})
	b.answer = thread.Accept
	place := b.place("box")
	for _, action := range []tool.Action{
		b.command("box", "make"),
		tool.EditFiles{Place: place, Paths: []machine.Path{"/work/a"}},
		tool.ReadCredential{Place: place, Path: "/home/user/.ssh/id"},
		tool.CallMCP{EnvironmentID: "box", Server: "s", Tool: "t"},
		tool.CallEditor{Tool: "rename"},
	} {
		b.decided, b.recordErr = nil, nil
		require.NoError(t, b.Pass(t.Context(), b.turn, "item", action, func(tool.Grant) error {
			assert.Len(t, b.decided, 1, "%T", action)
			return nil
		}))
		assert.True(t, b.decided[0].Allowed)

		b.recordErr = errors.New("the disk is full")
		grants, err := b.pass(action, nil)
		assert.ErrorContains(t, err, "could not be recorded")
		assert.Empty(t, grants, "%T", action)
	}
	_, err := b.pass(nil, nil)
	assert.ErrorAs(t, err, new(*tool.Refusal))
}

func TestASandboxWithAGapIsAcceptedOnceBeforeAnyCommand(t *testing.T) {
	b := newBench(t, thread.Update{})
	grants, err := b.pass(b.command("old", "make"), nil)
	assert.ErrorAs(t, err, new(*tool.Refusal))
	assert.Empty(t, grants)
	require.Len(t, b.asked, 1, "%v", err)
	assert.Contains(t, b.asked[0].Reason, `It leaks. For unattended runs, set accept_weaker_sandbox = ["bubblewrap"]`)

	named := b.command("old", "make")
	named.Place = new(*named.Place)
	named.Place.Profile.Backend = sandbox.Bubblewrap
	b.answer, b.asked = thread.Accept, nil
	for _, command := range []tool.RunCommand{named, b.command("old", "ls"), b.command("old", "make"), b.command("old", "make test")} {
		grants, err = b.pass(command, nil)
		require.NoError(t, err)
		require.Len(t, grants, 1)
		assert.True(t, grants[0].Profile.Confines())
	}
	require.Len(t, b.asked, 1)
	assert.Equal(t, "make", b.asked[0].Command)
}

func TestAGapCanBeAcceptedForGood(t *testing.T) {
	first := newBench(t, thread.Update{})
	first.answer = thread.AcceptAlways
	for range 2 {
		_, err := first.pass(first.command("old", "make"), nil)
		require.NoError(t, err)
	}
	require.Len(t, first.asked, 1)
	assert.Equal(t, []thread.Decision{thread.AcceptForThread, thread.AcceptAlways, thread.Decline, thread.Cancel}, first.asked[0].Choices)
	assert.Equal(t, "on old, allow commands in its weaker sandbox (bubblewrap)", first.asked[0].Rule)

	saved := testrig.ReadFile(t, first.turn.Policy.SavedFile)
	for _, row := range []struct {
		saved, configured string
		runs              bool
	}{
		{saved: saved, runs: true},
		{saved: strings.Replace(saved, "old", "box", 1)},
		{saved: strings.Replace(saved, "bubblewrap", "seatbelt", 1)},
		{configured: sandbox.Bubblewrap, runs: true},
		{configured: sandbox.Seatbelt},
	} {
		later := newBench(t, thread.Update{ApprovalPolicy: new(thread.Never)})
		var err error
		later.turn.Policy, err = settings.LoadExecPolicy(config.Dirs{Config: t.TempDir(), State: testrig.Dir(t, map[string]string{"saved-rules.jsonl": row.saved})})
		require.NoError(t, err)
		later.turn.Config.WeakerSandboxes = []string{row.configured}
		_, err = later.pass(later.command("old", "make"), nil)
		assert.Equal(t, row.runs, err == nil, "%+v: %v", row, err)
	}
}

func TestOnlyTheUserLiftsTheSandbox(t *testing.T) {
	b := newBench(t, thread.Update{})
	grants, err := b.pass(b.command("box", "make"), tool.ErrSandboxDenied)
	assert.ErrorAs(t, err, new(*tool.Refusal))
	require.Len(t, grants, 1)
	assert.Contains(t, grants[0].Profile.Writable, machine.Path("/work"))

	grants, _ = b.pass(b.command("bare", "make"), nil)
	assert.Empty(t, grants, "a machine without a sandbox asks first")

	b.answer = thread.Accept
	grants, err = b.pass(b.command("box", "make"), tool.ErrSandboxDenied)
	require.NoError(t, err)
	require.Len(t, grants, 2)
	assert.False(t, grants[1].Profile.Confines())
	assert.Len(t, b.asked, 3)
}

func TestAGrantHoldsOnItsOwnMachineOnly(t *testing.T) {
	b := newBench(t, thread.Update{ApprovalPolicy: new(thread.Untrusted)})
	b.answer = thread.AcceptForThread
	for _, id := range []string{"box", "box", "bare", "bare"} {
		_, err := b.pass(b.command(id, "make"), nil)
		require.NoError(t, err)
	}
	require.Len(t, b.asked, 2)
	assert.Equal(t, "bare", b.asked[1].EnvironmentID)
}

func TestPlanModeRefusesWhatChangesThings(t *testing.T) {
	b := newBench(t, thread.Update{Mode: new(thread.PlanMode)})
	for _, action := range []tool.Action{
		tool.EditFiles{Place: b.place("box"), Paths: []machine.Path{"/work/a"}}, tool.CallMCP{EnvironmentID: "box"}, tool.CallEditor{Tool: "rename"},
	} {
		grants, err := b.pass(action, nil)
		assert.ErrorContains(t, err, planModeReason)
		assert.Empty(t, grants)
	}
	assert.Empty(t, b.asked)
}

func TestConnectionsBetweenTurnsAreRecordedOnceAndNeverAskedAbout(t *testing.T) {
	b := newBench(t, thread.Update{Network: &sandbox.Network{Allow: []string{"allowed.example"}}})
	grants, err := b.pass(b.command("box", "serve"), nil)
	require.NoError(t, err)
	b.running, b.decided = false, nil
	for range 3 {
		assert.True(t, grants[0].Dial(t.Context(), machine.Dial{Host: "allowed.example", Port: 443}))
		assert.False(t, grants[0].Dial(t.Context(), machine.Dial{Host: "other.example", Port: 443}))
	}
	require.Len(t, b.decided, 2)
	assert.Equal(t, "other.example:443", b.decided[1].Subject)
	assert.Empty(t, b.asked)
}
