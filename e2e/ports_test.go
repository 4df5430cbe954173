package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

var oneDevbox = []stage.Remote{{ID: "devbox"}}

func forwardPort(id string, port int, reverse bool) scripted.Reply {
	return scripted.Use("forward_port", map[string]any{"environment_id": id, "port": port, "reverse": reverse})
}

func acceptEverything(ed *editortest.Editor) {
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept} })
}

func TestWhoMayForwardAPort(t *testing.T) {
	const fullAccess = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'"
	closedNetwork := &thread.EnvironmentConfig{State: thread.ConfigReady, Network: &sandbox.Network{}}
	for name, c := range map[string]struct {
		config        string
		plan, reverse bool
		owner         *thread.EnvironmentConfig
		asks          int
		refusal       string
	}{
		"by default":              {asks: 1},
		"in plan mode":            {plan: true, asks: 1},
		"in reverse in plan mode": {plan: true, reverse: true, refusal: "plan mode"},
		"under never":             {config: "approval_policy = 'never'", refusal: "the approval policy is never"},
		"with full access":        {config: fullAccess},
		"in reverse with it":      {config: fullAccess, reverse: true},
		"with an owner's limits":  {config: fullAccess, owner: closedNetwork, reverse: true, refusal: "the approval policy is never"},
		"with an open network":    {config: "network.enabled = true", owner: closedNetwork, refusal: "sandboxed commands on local is open"},
		"against an owner's rule": {
			owner: &thread.EnvironmentConfig{State: thread.ConfigReady, Rules: `network_rule("localhost", "http", "deny")`}, reverse: true, refusal: "forbidden rule",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ed := editortest.Start(t, stage.Plan{Config: c.config, Remotes: oneDevbox})
			if c.plan {
				ed.StartThread(thread.Update{Mode: new(thread.PlanMode)})
			}
			if c.owner != nil {
				editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{ThreadID: ed.Thread().ThreadID, EnvironmentID: "devbox", Config: *c.owner})
			}
			acceptEverything(ed)
			ed.Turn("go", forwardPort("devbox", testrig.Serve(t, "127.0.0.1", "a"), c.reverse), scripted.Say("done"))
			assert.Len(t, ed.State().Approvals, c.asks)
			listed := editortest.Call(ed, wire.PortList, ed.Thread()).Forwards
			if c.refusal != "" {
				assert.Contains(t, ed.LastRequest().LastResult(), c.refusal)
				assert.Empty(t, listed)
			} else if assert.Len(t, listed, 1) {
				assert.Contains(t, ed.LastRequest().LastResult(), listed[0].URL)
				assert.Equal(t, testrig.Page+"a", testrig.Fetch(t, listed[0].URL))
			}
		})
	}
}

func TestAForwardEndsWithItsThreadOrItsMachine(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Remotes: oneDevbox})
	ed.Turn("go", scripted.Say("done"))
	params := wire.PortParams{ThreadID: ed.ThreadID, PortRef: thread.PortRef{EnvironmentID: "devbox", Port: testrig.Serve(t, "127.0.0.1", "a")}}
	for _, bad := range []thread.PortRef{{EnvironmentID: "devbox", Port: 70_000}, {EnvironmentID: "devbox"}, {EnvironmentID: "typo", Port: 1}} {
		_, err := editortest.Try(ed, wire.PortForward, wire.PortParams{ThreadID: ed.ThreadID, PortRef: bad})
		assert.Regexp(t, "is not a port|is not in use", err)
	}
	selecting := func(ids ...string) {
		var selections []thread.Selection
		for _, id := range ids {
			selections = append(selections, thread.Selection{EnvironmentID: id})
		}
		editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.ThreadID, Settings: thread.Update{Environments: &selections}})
	}
	for _, end := range []func(){
		func() { editortest.Call(ed, wire.PortStop, params) },
		func() { selecting("local"); selecting("local", "devbox") },
		func() { editortest.Call(ed, wire.ThreadClose, ed.Thread()) },
	} {
		url := editortest.Call(ed, wire.PortForward, params).URL
		ed.Turn("a later turn", scripted.Say("done"))
		require.Equal(t, testrig.Page+"a", testrig.Fetch(t, url))
		end()
		assert.Contains(t, testrig.Fetch(t, url), "refused")
	}
	log := testrig.ReadFile(t, ed.Home+"/threads/"+params.ThreadID+"/log.jsonl")
	assert.Equal(t, 3, strings.Count(log, `"kind":"port"`), "each decision is stored")
}

func TestTheForwardCommand(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{Remotes: oneDevbox})
	port := testrig.Serve(t, "127.0.0.1", "a")
	target := fmt.Sprint("devbox:", port)
	for args, why := range map[string]string{
		target: "it is in use; choose another with --listen", target + " -R": "it is in use; choose another with --listen",
		"3000": "is not ID:PORT", "devbox:0": "is not a port", "typo:1": `there is no machine "typo"`,
	} {
		failed := finish(t, program(t, set, append([]string{"forward"}, strings.Fields(args)...)...))
		assert.Equal(t, 1, failed.status)
		assert.Contains(t, failed.stderr, why)
	}
	assert.Contains(t, finish(t, program(t, set, "forward", fmt.Sprint("local:", port))).stdout, "needs no forward")

	for _, direction := range []string{"--reverse=false", "--reverse"} {
		listen := fmt.Sprint(testrig.FreePort())
		user := sitAt(t, program(t, set, "forward", target, "--listen", listen, direction))
		user.see("Ctrl-C stops it")
		assert.Equal(t, testrig.Page+"a", testrig.Fetch(t, "http://127.0.0.1:"+listen))
		user.press("\x03")
		screen, _ := user.leave()
		assert.Contains(t, screen, "127.0.0.1:"+listen)
	}
}

func TestRunSaysThatItsForwardsEnd(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{Remotes: oneDevbox})
	set.Model.Play(forwardPort("devbox", testrig.Serve(t, "127.0.0.1", "a"), false), scripted.Say("done"))
	assert.Regexp(t, `This forward ends with the run: devbox:\d+ is at http`, finish(t, program(t, set, "run", "--approve", "all", "go")).stderr)
}
