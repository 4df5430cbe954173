//go:build sandbox

package confined

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// hooksFile declares one hook, with further keys such as `"async": true`.
func hooksFile(event, command string, keys ...string) string {
	keys = append(keys, fmt.Sprintf(`"type": "command", "command": %q`, command))
	return fmt.Sprintf(`{"hooks": {%q: [{"hooks": [{%s}]}]}}`, event, strings.Join(keys, ", "))
}

const unconfined = `"sandbox": false`

const (
	allows = `echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'`
	grants = `echo '{"hookSpecificOutput": {"decision": {"behavior": "allow"}}}'`
	denies = `echo '{"hookSpecificOutput": {"decision": {"behavior": "deny"}}}'`
)

func rewrites(command string) string {
	return fmt.Sprintf(`echo '{"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": {"command": %q}}}'`, command)
}

// Every question is declined. In a cell, each ? is a question, + means that a file was made, - that none was, and . that
// it is not tried. The columns are the approval policies untrusted, on-request and never, and then plan mode.
// The hooks of "user" and "repository" say "sandbox": false, and those of "default" are the user's without that.
var hookTable = []struct{ whose, event, hook, how, what, want string }{
	{"user", "PreToolUse", allows, "run", "touch made", "                      +  .  . -"},
	{"user", "PreToolUse", allows, "run", "cp seed made", "                    -  .  - ."},
	{"user", "PreToolUse", allows, "run", "ln -s seed made", "                 ?- .  - ."},
	{"user", "PreToolUse", allows, "escalate", "touch ../made", "              ?- ?- - -"},
	{"user", "PreToolUse", allows, "patch", "../made", "                       ?- .  - ."},
	{"user", "PermissionRequest", grants, "escalate", "touch ../made", "       .  +  - -"},
	{"user", "PermissionRequest", grants, "escalate", "cp seed made", "        .  -  . ."},
	{"user", "PermissionRequest", denies, "escalate", "touch ../made", "       .  -  . ."},
	{"user", "PermissionRequest", "exit 1", "escalate", "touch ../made", "     .  -  . ."},
	{"user", "PreToolUse", rewrites("cp seed made"), "run", "true", "          .  -  - ."},
	{"user", "PreToolUse", rewrites("touch made"), "run", "true", "            ?- +  . -"},
	{"user", "PreToolUse", rewrites("touch ../made"), "run", "true", "         .  ?- . ."},
	{"user", "PreToolUse", "exit 1", "run", "touch made", "                    .  -  . ."},
	{"user", "PreToolUse", "no-such-program", "patch", "made", "               .  -  . ."},
	{"user", "PreToolUse", "echo '{'", "run", "touch made", "                  .  .  - ."},
	{"user", "PreToolUse", "exec sleep 600", "run", "touch made", "            .  -  . ."},
	{"default", "PreToolUse", allows, "run", "touch made", "                   ?- .  . ."},
	{"default", "PostToolUse", "sh escape.sh", "run", "true", "                .  -  . ."},
	{"default", "PermissionRequest", grants, "escalate", "touch ../made", "    .  ?- . ."},
	{"repository", "PreToolUse", allows, "run", "touch made", "                ?- .  . ."},
	{"repository", "PermissionRequest", grants, "escalate", "touch ../made", " .  ?- . ."},
	{"repository", "PostToolUse", "touch made", "run", "true", "               .  +  . -"},
	{"repository", "PostToolUse", "sh escape.sh", "run", "true", "             .  -  . ."},
	{"repository", "PostToolUse", "cp seed made", "run", "true", "             .  -  . ."},
}

func trustAll(ed *editortest.Editor) {
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.AcceptAlways} })
	ed.Turn("/trust")
}

func TestNoHookLetsATurnDoWhatItCouldNot(t *testing.T) {
	t.Parallel()
	plan := stage.Plan{
		Files: stage.Files{"seed": "", ".git/HEAD": "", "escape.sh": "touch ../made .git/made"},
		Home:  stage.Files{"rules/table.rules": tableRules},
	}
	onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
		for _, row := range hookTable {
			file, timeout := filepath.Join(ed.Home, "hooks.json"), 60.0
			if row.whose == "repository" {
				file = ed.Path(id + ":.codex/hooks.json")
			} else if strings.Contains(row.hook, "sleep") {
				timeout = 0.02
			}
			keys := []string{fmt.Sprintf(`"timeout": %v`, timeout)}
			if row.whose != "default" {
				keys = append(keys, unconfined)
			}
			testrig.WriteFile(t, file, hooksFile(row.event, row.hook, keys...))
			if row.whose == "repository" {
				trustAll(ed)
			}
			var got []string
			for i, policy := range []thread.ApprovalPolicy{thread.Untrusted, thread.OnRequest, thread.Never, ""} {
				if strings.Fields(row.want)[i] == "." {
					got = append(got, ".")
					continue
				}
				settings := thread.Update{ApprovalPolicy: &policy, Mode: new(thread.DefaultMode)}
				if policy == "" {
					settings = thread.Update{ApprovalPolicy: new(thread.OnRequest), Mode: new(thread.PlanMode)}
				}
				editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.Thread().ThreadID, Settings: settings})
				got = append(got, tryHooked(ed, id, row.how, row.what))
			}
			assert.Equal(t, strings.Fields(row.want), got, "%+v", row)
			require.NoError(t, os.Remove(file))
		}
	})
}

func tryHooked(ed *editortest.Editor, id, how, what string) string {
	asked, _ := play(ed, map[string]scripted.Reply{
		"run": editortest.Exec(id, what), "escalate": escalated(id, what), "patch": editortest.Patch(id, "*** Add File: "+what+"\n+text\n"),
	}[how], thread.Decline)
	effect := "-"
	for _, name := range []string{id + ":made", id + ":../made", id + ":.git/made", ".git/made"} {
		if os.Remove(ed.Path(name)) == nil {
			effect = "+"
		}
	}
	return strings.Repeat("?", len(asked)) + effect
}

func TestWhatARepositoryRunsIsConfinedAndUndone(t *testing.T) {
	t.Parallel()
	plan := stage.Plan{Files: stage.Files{
		".codex/config.toml": "[[hooks.PostToolUse]]\nmatcher = 'apply_patch'\nhooks = [{type = 'command', command = 'sh format.sh'}]\n",
		"format.sh":          "echo formatted >a; echo '{}' >>$STORE",
		".mcp.json":          `{"mcpServers": {"own": {"command": "sh", "args": ["server.sh"]}}}`,
		"server.sh":          "touch made ../made; echo has run >&2",
	}}
	onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
		store := filepath.Join(ed.Home, "trusted.jsonl")
		ed.Write(id+":format.sh", strings.ReplaceAll(ed.Read(id+":format.sh"), "$STORE", store))
		trustAll(ed)
		trusted := testrig.ReadFile(t, store)
		ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, "has run") }))
		assert.NoFileExists(t, ed.Path(id+":made"))
		assert.NoFileExists(t, ed.Path(id+":../made"))

		play(ed, editortest.Patch(id, "*** Add File: a\n+plain\n"), thread.Decline)
		assert.Equal(t, "formatted\n", ed.Read(id+":a"))
		assert.Equal(t, trusted, testrig.ReadFile(t, store))
		editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
		assert.NoFileExists(t, ed.Path(id+":a"))
	})
}
