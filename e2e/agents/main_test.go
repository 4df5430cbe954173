// Package agents tests subagents, worktrees, code review and questions through the built binary.
package agents

import (
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// Neither needs a sandbox on the machine that runs the tests.
const (
	unasked = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"
	asked   = "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n"
)

// A cast has the replies of each conversation: the parent's under "", and a subagent's under a word of its task.
type cast struct {
	mu      sync.Mutex
	replies map[string][]scripted.Reply
	heard   map[string][]scripted.Request
}

func play(set *stage.Stage, replies map[string][]scripted.Reply) *cast {
	c := &cast{replies: replies, heard: map[string][]scripted.Request{}}
	set.Model.Otherwise(scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		c.mu.Lock()
		defer c.mu.Unlock()
		who := ""
		for word := range c.replies {
			if word != "" && strings.Contains(request.Text(), "You are a subagent") && strings.Contains(request.Text(), "Do "+word) {
				who = word
			}
		}
		c.heard[who] = append(c.heard[who], request)
		if len(c.replies[who]) == 0 {
			return scripted.Say("done")
		}
		next := c.replies[who][0]
		c.replies[who] = c.replies[who][1:]
		return next
	}})
	return c
}

func (c *cast) requests(who string) []scripted.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard[who]
}

func (c *cast) last(who string) scripted.Request {
	requests := c.requests(who)
	return requests[len(requests)-1]
}

// spawn takes further arguments as names and values.
func spawn(name string, more ...any) scripted.Reply {
	arguments := map[string]any{"task_name": name, "message": "Do " + strings.ToUpper(name) + "."}
	for i := 0; i < len(more); i += 2 {
		arguments[more[i].(string)] = more[i+1]
	}
	return scripted.Use("spawn_agent", arguments)
}

func wait() scripted.Reply { return scripted.Use("wait_agent", map[string]any{}) }

func tell(name, key string, value any) scripted.Reply {
	return scripted.Use("message_agent", map[string]any{"task_name": name, key: value})
}

func together(replies ...scripted.Reply) (all scripted.Reply) {
	for _, reply := range replies {
		all.Calls = append(all.Calls, reply.Calls...)
	}
	return all
}

func toolsOf(request scripted.Request) (names []string) {
	for _, tool := range request.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// user runs a script in a folder, as the user would.
func user(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(testrig.Context(t), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.invalid", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.invalid")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", script, output)
	return string(output)
}

const commitAll = "git init -q -b main; git add -A; git commit -qm first; "

// command runs the binary in the workspace.
func command(t *testing.T, ed *editortest.Editor, args ...string) (stdout, stderr string, status int) {
	var out, complaints strings.Builder
	cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), args...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = ed.Environ(), ed.Dir("local"), &out, &complaints
	_ = cmd.Run() // the status tells
	return out.String(), complaints.String(), cmd.ProcessState.ExitCode()
}
