package session

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/rollout"
)

const askFirst = "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n"

// answerWith gives every question the same answer, and counts them.
func (r *rig) answerWith(answer thread.Answer, err error) (asked *int) {
	asked = new(int)
	r.approve = func(context.Context, thread.Approval) (thread.Answer, error) {
		*asked++
		return answer, err
	}
	return asked
}

func TestEveryDecisionIsRecorded(t *testing.T) {
	r := newRig(t, askFirst, map[string]string{"home/rules/a.rules": "prefix_rule(['cp'], 'forbidden')"})
	r.answerWith(thread.Answer{Decision: thread.AcceptForThread}, nil)
	first := r.prompt("go", shell("", "ls"), shell("", "cp a b"), shell("", "touch a"), shell("", "touch a"), done())
	r.complete(first)
	r.answerWith(thread.Answer{Decision: thread.Decline, Feedback: "no"}, nil)
	second := r.prompt("go", shell("", "touch b"), done())
	r.complete(second)

	var turns []string
	var decisions []rollout.Decision
	for line := range strings.Lines(r.read("state/threads/" + r.session.id + "/log.jsonl")) {
		var record rollout.Record
		require.NoError(t, json.Unmarshal([]byte(line), &record))
		if d := record.Decision; d != nil {
			assert.Equal(t, "local", d.EnvironmentID)
			assert.Equal(t, machine.Path(r.path("local")), d.Cwd)
			turns = append(turns, record.TurnID)
			decisions = append(decisions, rollout.Decision{Subject: d.Subject, Allowed: d.Allowed, By: d.By, Answer: d.Answer, Reason: d.Reason})
		}
	}
	assert.Equal(t, []string{first, first, first, first, second}, turns)
	assert.Equal(t, []rollout.Decision{
		{Subject: "ls", Allowed: true, By: "rule", Reason: "it only reads"},
		{Subject: "cp a b", By: "rule", Reason: "the forbidden rule for `cp` (a.rules:1)"},
		{Subject: "touch a", Allowed: true, By: "user", Answer: thread.AcceptForThread, Reason: "the approval policy is untrusted, and this may do more than read"},
		{Subject: "touch a", Allowed: true, By: "grant", Reason: "the user allowed it for this thread"},
		{Subject: "touch b", By: "user", Answer: thread.Decline, Reason: "no"},
	}, decisions)
}

func TestAnEditorsErrorIsARefusal(t *testing.T) {
	r := newRig(t, askFirst, nil)
	r.answerWith(thread.Answer{Decision: thread.Accept}, errors.New("the panel crashed"))
	assert.Equal(t, "Refused: the editor gave no answer: the panel crashed.", r.turn("go", shell("", "touch a"), done()).LastResult())
	assert.NoFileExists(t, r.path("local/a"))
}

func TestAnAcceptThatCrossesAnInterruptDoesNothing(t *testing.T) {
	r := newRig(t, askFirst, nil)
	r.approve = func(context.Context, thread.Approval) (thread.Answer, error) {
		r.session.Interrupt()
		return thread.Answer{Decision: thread.AcceptAlways}, nil
	}
	assert.Equal(t, thread.Interrupted, r.awaitEnd(r.prompt("go", shell("", "touch a"))).Status)
	assert.NoFileExists(t, r.path("local/a"))
	assert.NoFileExists(t, r.path("state/saved-rules.jsonl"))
}

func TestDeletingASavedRuleTakesItBack(t *testing.T) {
	r := newRig(t, askFirst, nil)
	asked := r.answerWith(thread.Answer{Decision: thread.AcceptAlways}, nil)
	r.turn("go", shell("", "touch a"), done())
	r.turn("go", shell("", "touch a"), done())
	assert.Equal(t, 1, *asked)
	assert.JSONEq(t, `{"version":1,"environment":"local","command":["touch","a"],"exact":true}`, r.read("state/saved-rules.jsonl"))

	r.write("state/saved-rules.jsonl", "")
	r.turn("go", shell("", "touch a"), done())
	assert.Equal(t, 2, *asked)
}

// Each question is answered for the thread, and each tool is called twice.
func TestWhenMCPCallsAreAskedAbout(t *testing.T) {
	for _, c := range []struct {
		name, config, server string
		asks, refused        int
	}{
		{"on-request", "", "", 1, 0},
		{"untrusted", askFirst, "", 2, 0},
		{"never", "approval_policy = 'never'\n", "", 0, 2},
		{"full access", unconfined, "", 0, 0},
		{"approve", askFirst, "default_tools_approval_mode = 'approve'", 0, 0},
		{"writes", unconfined, "default_tools_approval_mode = 'writes'", 0, 2},
		{"prompt", unconfined, "default_tools_approval_mode = 'prompt'", 0, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, c.config+mcpTable("s", "", c.server), nil).start(thread.Update{})
			r.awaitMCP("s", "ready")
			asked := r.answerWith(thread.Answer{Decision: thread.AcceptForThread}, nil)
			reads, writes := use("mcp__s__pid"), use("mcp__s__grow")
			results := r.turn("go", reads, reads, writes, writes, done()).Results()
			assert.Equal(t, c.asks, *asked)
			assert.Equal(t, c.refused, strings.Count(strings.Join(results, "\n"), "Refused: "))
		})
	}
}
