package edits

import (
	"path/filepath"
	"regexp"
	"slices"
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

// Every made-up secret here holds the word HUSH.
const dotenv = "PORT=80\r\nAPI_SECRET=\"HUSH-in-dotenv\"\r\nDEBUG=0\r\n"

var placeholder = regexp.MustCompile(`\[secret:\w+\]`)

// onEachMachine runs a test with the files on that machine alone.
func onEachMachine(t *testing.T, files stage.Files, test func(t *testing.T, ed *editortest.Editor, id string)) {
	t.Parallel()
	for id, plan := range map[string]stage.Plan{"local": {Files: files}, "devbox": {Remotes: devbox(files)}} {
		t.Run(id, func(t *testing.T) {
			plan.Env = []string{"DB_PASS=HUSHinVariable", "DATABASE_URL=postgres://app:HUSHinURL@db/app"}
			ed := start(t, plan)
			ed.AcceptAll() // a machine without a sandbox asks
			test(t, ed, id)
			assert.NotContains(t, string(ed.LastRequest().Body), "HUSH")
			assert.NotContains(t, testrig.ReadFile(t, filepath.Join(ed.Home, "threads", ed.ThreadID, "log.jsonl")), "HUSH")
		})
	}
}

func read(id, path string) scripted.Reply {
	return scripted.Use("read_file", args{"environment_id": id, "path": path})
}

func TestSecretsReachProgramsButNotTheModelOrTheLog(t *testing.T) {
	files := stage.Files{".env": dotenv, "services/api/.env.local": "token = HUSH-further-down\n"}
	onEachMachine(t, files, func(t *testing.T, ed *editortest.Editor, id string) {
		testrig.WriteFile(t, filepath.Join(ed.Root, "user", id, ".npmrc"), "//registry.example/:_authToken=HUSH-for-npm\n")
		told := result(ed, editortest.Exec(id, `grep -rh = . ~/.npmrc; echo $DB_PASS $DATABASE_URL ${#DB_PASS}`))
		for _, line := range []string{"PORT=80", `API_SECRET="*"`, "token = *", "_authToken=*", "* postgres://app:*@db/app 14"} {
			assert.Contains(t, placeholder.ReplaceAllString(told, "*"), line)
		}
		assert.Regexp(t, `2\tAPI_SECRET="\[secret:\w+\]"\n`, result(ed, read(id, ".env")))

		// A cut must not leave half of one.
		result(ed, scripted.Use("exec_command", args{"environment_id": id, "cmd": "echo $DB_PASS $DB_PASS", "max_output_tokens": 4}))
	})
}

func TestASecretThatACommandHasJustFetchedIsMasked(t *testing.T) {
	onEachMachine(t, nil, func(t *testing.T, ed *editortest.Editor, id string) {
		assert.Regexp(t, placeholder, result(ed, editortest.Exec(id, `echo "NEW_KEY=HU"SH$((6*7))x$((12345*6789)) >.env; cat .env`)))
		ed.Turn("go", editortest.Exec(id, `echo "MY_PASS=qu"iet-one-1 >>.env; cut -d= -f2 .env`), done)
		assert.NotContains(t, ed.LastRequest().Text(), "quiet-one-1")
	})
}

func TestADotenvThatACommandMakesAndPrintsStaysOutOfTheLog(t *testing.T) {
	onEachMachine(t, stage.Files{"setup.sh": `echo "$1_PASSWORD=HU""SH-$1-pw" >.env`}, func(t *testing.T, ed *editortest.Editor, id string) {
		assert.Regexp(t, placeholder, result(ed, editortest.Exec(id, "sh setup.sh ENDED && cat .env")))
		running := args{"environment_id": id, "cmd": "sh setup.sh RUNNING && cat .env && read -r line", "tty": true, "yield_time_ms": 2000}
		assert.Regexp(t, placeholder, result(ed, scripted.Use("exec_command", running)))
	})
}

func TestAReplacementPassesOverPlaceholders(t *testing.T) {
	onEachMachine(t, stage.Files{".env": dotenv + "NOTE=secret\r\n"}, func(t *testing.T, ed *editortest.Editor, id string) {
		result(ed, scripted.Use("edit_file", args{"environment_id": id, "path": ".env", "old_string": "secret", "new_string": "open", "replace_all": true}))
		assert.Equal(t, dotenv+"NOTE=open\r\n", testrig.ReadFile(t, filepath.Join(ed.Dir(id), ".env")))
	})
}

func TestAPasswordThatIsTheFoldersNameLeavesPathsReadable(t *testing.T) {
	onEachMachine(t, nil, func(t *testing.T, ed *editortest.Editor, id string) {
		var folder string // the test's own, whose name is long enough to be masked anywhere
		for part := range strings.SplitSeq(ed.Dir(id), "/") {
			folder = slices.MaxFunc([]string{folder, part}, func(a, b string) int { return len(a) - len(b) })
		}
		testrig.WriteFile(t, filepath.Join(ed.Dir(id), ".env"), "DB_PASSWORD="+folder+"\n")
		told := result(ed, editortest.Exec(id, "pwd; cat .env"))
		assert.Contains(t, told, ed.Dir(id))
		assert.Contains(t, told, "DB_PASSWORD=[secret:")
	})
}

func TestASecretSplitAcrossReadsIsMasked(t *testing.T) {
	onEachMachine(t, nil, func(t *testing.T, ed *editortest.Editor, id string) {
		script := `printf 'it is %.6s' $DB_PASS; read -rs; echo ${DB_PASS#??????}`
		ed.Turn("go",
			scripted.Use("exec_command", args{"environment_id": id, "cmd": script, "shell": "bash", "tty": true, "yield_time_ms": 1000}),
			scripted.Use("write_stdin", args{"session_id": 1, "chars": "\n", "yield_time_ms": 30000}), done)
		assert.Regexp(t, placeholder, ed.LastRequest().LastResult())
		assert.NotContains(t, ed.LastRequest().Text(), "Variable")
	})
}

func TestNoPlaceholderIsWrittenToAFile(t *testing.T) {
	onEachMachine(t, stage.Files{".env": dotenv}, func(t *testing.T, ed *editortest.Editor, id string) {
		file := filepath.Join(ed.Dir(id), ".env")
		line := `API_SECRET="` + placeholder.FindString(result(ed, read(id, ".env"))) + `"`

		// The placeholder is still good in another process.
		ed.Restart()
		editortest.Call(ed, wire.ThreadResume, ed.Thread())
		ed.Turn("go", scripted.Use("wait_for_environment", args{"environment_id": id}),
			patch(id, "*** Update File: .env\n "+line+"\n-DEBUG=0\n+DEBUG=1\n"),
			scripted.Use("edit_file", args{"environment_id": id, "path": ".env", "old_string": "80\n" + line, "new_string": "81\nexport " + line}), done)
		edited := "PORT=81\r\nexport API_SECRET=\"HUSH-in-dotenv\"\r\nDEBUG=1\r\n"
		require.Equal(t, edited, testrig.ReadFile(t, file))

		ed.Turn("go", patch(id, "*** Delete File: .env\n*** Add File: .env\n+"+line+"\n"), done)
		assert.Equal(t, "API_SECRET=\"HUSH-in-dotenv\"\r\n", testrig.ReadFile(t, file))
		undo(ed, "")
		assert.Equal(t, edited, testrig.ReadFile(t, file))

		assert.Contains(t, result(ed, patch(id, "*** Add File: .env.example\n+"+line+"\n")), "this file does not hold")
		assert.Contains(t, result(ed, editortest.Exec(id, "echo '"+line+"' >.env.example")), "only stands for a secret")
		assert.NoFileExists(t, filepath.Join(ed.Dir(id), ".env.example"))
	})
}

func TestTheModelCanUseATokenThatTheUserTypes(t *testing.T) {
	onEachMachine(t, nil, func(t *testing.T, ed *editortest.Editor, id string) {
		token := "ghp" + "_" + strings.Repeat("HUSH7x", 6)
		ed.Turn("Please put this token of mine into token.txt now: "+token, scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
			typed := request.History[len(request.History)-1].Text
			return patch(id, "*** Add File: token.txt\n+"+placeholder.FindString(typed)+"\n")
		}}, done)
		assert.Equal(t, token+"\n", testrig.ReadFile(t, filepath.Join(ed.Dir(id), "token.txt")))
	})
}

func TestAnEditCanUseAPasswordThatTheUserTypes(t *testing.T) {
	onEachMachine(t, nil, func(t *testing.T, ed *editortest.Editor, id string) {
		const lines = "DATABASE_URL=postgres://u:HUSH4dor!3@db/x\nDB_PASSWORD=HUSH&dor\n"
		ed.Turn("Add these to .env:\n"+lines, scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
			_, typed, _ := strings.Cut(request.History[len(request.History)-1].Text, "\n")
			return scripted.Use("edit_file", args{"environment_id": id, "path": ".env", "old_string": "", "new_string": strings.TrimSpace(typed) + "\n"})
		}}, done)
		assert.Equal(t, lines, testrig.ReadFile(t, filepath.Join(ed.Dir(id), ".env")))
	})
}

func TestAttachmentsAndInstructionsAreMasked(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{".env": dotenv, "AGENTS.md": "Test against redis://:HUSHinAgents@cache\n"}})
	ed.StartThread(thread.Update{})
	ed.Model.Play(done)
	input := append(editortest.Text("see @.env"), thread.Input{Type: thread.SelectionInput, Text: "HUSH-in-dotenv"})
	ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: input}))
	ed.End()
	assert.Contains(t, ed.LastRequest().Text(), "PORT=80")
	assert.Contains(t, ed.LastRequest().Text(), "@cache")
	assert.NotContains(t, string(ed.LastRequest().Body), "HUSH")
}
