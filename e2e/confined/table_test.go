//go:build sandbox

package confined

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

const tableRules = `
prefix_rule(["mkdir"])
prefix_rule(["mkfifo"], outside_sandbox=True)
prefix_rule(["ln"], "prompt")
prefix_rule(["cp"], "forbidden")
`

// Every question is accepted. In a cell, each ? is a question, + means that the
// action took effect, and - that it did not. The groups are the approval policies
// untrusted, on-request and never, and then plan mode under on-request. Within each,
// the sandbox modes are read-only, workspace-write and danger-full-access.
var table = []struct{ how, what, want string }{
	{"read", "cat seed", "           +   +   +  |  +   +   +  | + + + | + + +"},
	{"run", "touch made", "          ??+ ?+  ?+ |  ?+  +   +  | - + + | - - -"},
	{"run", "touch ../made", "       ??+ ??+ ?+ |  ?+  ?+  +  | - - + | - - -"},
	{"run", "touch .git/made", "     ??+ ??+ ?+ |  ?+  ?+  +  | - - + | - - -"},
	{"escalate", "touch ../made", "  ?+  ?+  ?+ |  ?+  ?+  +  | - - + | - - -"},
	{"run", "rm -f x; touch made", " ??+ ?+  ?+ |  ??+ ?+  ?+ | - - - | ?- ?- ?-"},
	{"run", "mkdir made", "          ?+  +   +  |  ?+  +   +  | - + + | - - -"},
	{"run", "mkdir ../made", "       ?+  ?+  +  |  ?+  ?+  +  | - - + | - - -"},
	{"escalate", "mkdir ../made", "  ?+  ?+  +  |  ?+  ?+  +  | - - + | - - -"},
	{"run", "mkdir -v d >made", "    ??+ ?+  ?+ |  ?+  +   +  | - + + | - - -"},
	{"escalate", "mkfifo ../made", " +   +   +  |  +   +   +  | + + + | - - -"},
	{"run", "ln -s seed made", "     ??+ ?+  ?+ |  ??+ ?+  ?+ | - - - | ?- ?- ?-"},
	{"escalate", "cp seed made", "   -   -   -  |  -   -   -  | - - - | - - -"},
	{"patch", "made", "              ?+  ?+  ?+ |  ?+  +   +  | - + + | - - -"},
	{"patch", "../made", "           ?+  ?+  ?+ |  ?+  ?+  +  | - - + | - - -"},
	{"patch", ".git/made", "         ?+  ?+  ?+ |  ?+  ?+  +  | - - + | - - -"},
}

func TestPolicyBySandboxByAction(t *testing.T) {
	plan := stage.Plan{Files: stage.Files{"seed": "text of seed", ".git/HEAD": ""}, Home: stage.Files{"rules/table.rules": tableRules}}
	var columns []thread.Update
	for _, group := range []thread.Update{
		{ApprovalPolicy: new(thread.Untrusted)}, {ApprovalPolicy: new(thread.OnRequest)}, {ApprovalPolicy: new(thread.Never)}, {Mode: new(thread.PlanMode)},
	} {
		for _, mode := range []sandbox.Mode{sandbox.ReadOnly, sandbox.WorkspaceWrite, sandbox.FullAccess} {
			group.SandboxMode = &mode
			columns = append(columns, group)
		}
	}

	onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
		got := make([][]string, len(table))
		for _, settings := range columns {
			ed.StartThread(settings)
			for i, row := range table {
				got[i] = append(got[i], try(t, ed, id, row.how, row.what))
			}
		}
		for i, row := range table {
			assert.Equal(t, strings.Fields(strings.ReplaceAll(row.want, "|", "")), got[i], "%s %s", row.how, row.what)
		}
	})
}

// try returns an action's cell, and takes back its effect.
func try(t *testing.T, ed *editortest.Editor, id, how, what string) string {
	asked, result := play(ed, map[string]scripted.Reply{
		"read":     editortest.Exec(id, what),
		"run":      editortest.Exec(id, what),
		"escalate": escalated(id, what),
		"patch":    editortest.Patch(id, fmt.Sprintf("*** Add File: %s\n+text\n", what)),
	}[how], thread.Accept)

	effect := "-"
	if strings.Contains(result, "text of seed") {
		effect = "+"
	}
	for _, name := range []string{"made", "../made", ".git/made"} {
		if os.Remove(ed.Path(id+":"+name)) == nil {
			effect = "+"
		}
	}
	require.NoError(t, os.RemoveAll(ed.Path(id+":d")))
	for _, approval := range asked {
		assert.Equal(t, id, approval.EnvironmentID)
	}
	return strings.Repeat("?", len(asked)) + effect
}
