package hook

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
)

func TestAMistakeInAFileIsNamed(t *testing.T) {
	handler := func(text string) string { return `{"hooks": {"PreToolUse": [{"hooks": [` + text + `]}]}}` }
	for text, want := range map[string]string{
		"{\n\"hooks\": {},\n}":                              "hooks.json:2: this is not JSON",
		`{"PreToolUse": []}`:                                `belongs inside {"hooks"`,
		`{"hooks": []}`:                                     "must be an object",
		`{"hooks": {"PreTooluse": []}}`:                     `did you mean "PreToolUse"`,
		`{"hooks": {"Stop": {}}}`:                           "hooks.Stop: it must be a list",
		`{"hooks": {"Stop": [{"command": "x"}]}}`:           "no list of hooks",
		`{"hooks": {"Stop": [{"matcher": "(?!a)"}]}}`:       `the matcher "(?!a)"`,
		handler(`{"comand": "x"}`):                          "has no command",
		handler(`{"command": "x", "timeout": "5"}`):         `"/0/hooks/0/timeout" has the wrong type`,
		handler(`{"command": "x", "onFailure": "explode"}`): "not block or continue",
	} {
		_, err := ParseFile("hooks.json", []byte(text))
		assert.ErrorContains(t, err, want, text)
	}
	declared, err := ParseFile("hooks.json", []byte(`{"hooks": {"Notification": [], "Setup": [], "state": {}, "PreToolUse": [{"hooks": [{"type": "http"}]}]}}`))
	require.NoError(t, err)
	assert.Equal(t, Declared{Unsupported: []string{"Notification", `PreToolUse of type "http"`, "Setup"}, Unenforced: `PreToolUse of type "http"`}, declared)
}

func TestWhichCallsAHookIsToldOf(t *testing.T) {
	const patch = "*** Begin Patch\n*** Add File: a.go\n+a\n*** Delete File: b.md\n*** End Patch"
	for _, c := range []struct{ matcher, condition, tool, arguments, want string }{
		{"", "", "exec_command", `{"cmd":"ls"}`, "Bash"},
		{"exec_command", "", "exec_command", `{"cmd":"ls"}`, "exec_command"},
		{"Bash", "", "write_stdin", `{"chars":"ls\n"}`, "Bash"},
		{"Bash", "", "write_stdin", `{}`, ""},
		{"Bas", "", "exec_command", `{"cmd":"ls"}`, ""},
		{"mcp__db__.*", "", "mcp__db__drop", `{}`, "mcp__db__drop"},
		{"WebFetch", "", "web_fetch", `{}`, "WebFetch"},
		{"*", "", "apply_patch", patch, "apply_patch /w/a.go"},
		{"^apply_patch$", "", "edit_file", `{"path":"c","old_string":"x"}`, "apply_patch /w/c"},
		{"Edit, Write", "", "apply_patch", patch, "Write /w/a.go Edit /w/b.md"},
		{"", "Edit(**/*.md)", "apply_patch", patch, "Edit /w/b.md"},
		{"Bash", "Bash(git push *)", "exec_command", `{"cmd":"ls && A=1 sudo git 'push'"}`, "Bash"},
		{"Bash", "Bash(git push:*)", "exec_command", `{"cmd":"git $VERB"}`, "Bash"},
		{"Bash", "Bash(git push *)", "exec_command", `{"cmd":"git status"}`, ""},
	} {
		pattern, err := compile(c.matcher)
		require.NoError(t, err)
		var got []string
		for _, view := range NewCall(c.tool, c.arguments).Views(Hook{pattern: pattern, Handler: Handler{If: c.condition}}, machine.Path("/w").Resolve) {
			if got = append(got, view.Name); view.Input["file_path"] != nil {
				got = append(got, fmt.Sprint(view.Input["file_path"]))
			}
		}
		assert.Equal(t, c.want, strings.Join(got, " "), "%+v", c)
	}
}

func TestTheCodeThatAScriptPlainlyRuns(t *testing.T) {
	for script, want := range map[string]Code{
		`jq -r .x | tee -a log.txt; cat TODO.md setup.py`:                   {},
		`"$CLAUDE_PROJECT_DIR"/bin/check --fast`:                            {Scripts: []machine.Path{"/w/bin/check"}},
		`/usr/bin/python3 -u "$(git rev-parse --show-toplevel)/.codex/a" b`: {Scripts: []machine.Path{"/usr/bin/python3", "/w/.codex/a"}},
		`timeout 5 ~/guard.sh`:                                              {Scripts: []machine.Path{"/home/guard.sh"}},
		`bash -lc 'cd "$PWD" && make lint; . ./env'`:                        {Scripts: []machine.Path{"/w/env"}, Runner: "make"},
		`jq -r .f | xargs npx prettier --write`:                             {Runner: "prettier"},
		`uv run hook.py`:                                                    {Scripts: []machine.Path{"/w/hook.py"}, Runner: "uv"},
		`python3 -m lint`:                                                   {Runner: "python3 -m"},
		`python3 -c 'import json'`:                                          {InlinePython: true},
		`diff <(./a) b`:                                                     {Scripts: []machine.Path{"/w/a"}},
		`if`:                                                                {Runner: "a script that cannot be checked"},
	} {
		assert.Equal(t, want, CodeOf(script, "/w", "/home"), script)
	}
}

func TestAnAnswerThatIsUnclearIsAFailure(t *testing.T) {
	for stdout, want := range map[string]string{
		"checking\n" + `{"decision": "block"}`: "other text before its JSON",
		`{"decision": "maybe"}`:                `"maybe" is not allow`,
		`{"continue": "no"}`:                   "wrong type",
	} {
		_, err := Read(PreToolUse, Output{Stdout: stdout, Exit: &machine.Exit{}})
		assert.ErrorContains(t, err, want)
	}
	answer, err := Read(PreToolUse, Output{Stdout: `{"decision": "approve", "permissionDecision": "deny", "reason": "no"}`, Exit: &machine.Exit{}})
	require.NoError(t, err)
	assert.Equal(t, Answer{Decision: Block, Reason: "no"}, answer)
}
