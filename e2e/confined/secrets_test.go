//go:build sandbox

package confined

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func homeOf(ed *editortest.Editor, id string) string { return filepath.Join(ed.Root, "user", id) }

func readFile(id, path string) scripted.Reply {
	return scripted.Use("read_file", map[string]any{"path": path, "environment_id": id})
}

func workIn(id, cwd string) *[]thread.Selection {
	return &[]thread.Selection{{EnvironmentID: id, Cwd: machine.Path(cwd)}}
}

// giveRules adds a line to a machine's own rules, before the first thread starts.
func giveRules(t *testing.T, ed *editortest.Editor, id, line string) {
	if id == thread.LocalID {
		line = "[local]\n" + line
	}
	file := filepath.Join(ed.Home, "environments.toml")
	testrig.WriteFile(t, file, testrig.ReadFile(t, file)+line+"\n")
}

func TestALinkToHomeDoesNotMakeItWritable(t *testing.T) {
	for _, link := range []string{"HOME", "cwd"} {
		t.Run(link, func(t *testing.T) {
			onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
				home, other := homeOf(ed, id), filepath.Join(ed.Root, "other")
				require.NoError(t, os.MkdirAll(home, 0o755))
				if link == "HOME" {
					require.NoError(t, os.Rename(home, other))
					testrig.Symlink(t, other, home)
				} else {
					testrig.Symlink(t, home, other)
				}
				ed.StartThread(thread.Update{Environments: workIn(id, other)})
				for _, call := range []scripted.Reply{editortest.Exec(id, "touch .bashrc"), editortest.Patch(id, "*** Add File: .bashrc\n+a\n")} {
					asked, result := play(ed, call, thread.Decline)
					assert.Len(t, asked, 1, result)
					assert.NoFileExists(t, home+"/.bashrc")
				}
				play(ed, editortest.Patch(id, "*** Add File: .bashrc\n+a\n"), thread.Accept)
				assert.FileExists(t, home+"/.bashrc")
			})
		})
	}
}

func TestReachingACredentialStoreAsks(t *testing.T) {
	onBoth(t, stage.Plan{Config: "allow_read = ['~/.kube']"}, func(t *testing.T, ed *editortest.Editor, id string) {
		key := homeOf(ed, id) + "/.ssh/id_ed25519"
		testrig.WriteFile(t, key, "hunter2\n")
		testrig.WriteFile(t, homeOf(ed, id)+"/.kube/config", "opened\n")
		testrig.Symlink(t, key, ed.Path(id+":innocent"))

		for _, call := range []scripted.Reply{
			editortest.Exec(id, "cat ~/.ssh/id_ed25519"), readFile(id, "~/.ssh/id_ed25519"), readFile(id, "innocent"),
			scripted.Use("view_image", map[string]any{"path": key, "environment_id": id}),
		} {
			asked, result := play(ed, call, thread.Decline)
			require.Len(t, asked, 1, result)
			assert.Contains(t, asked[0].Command, ".ssh/id_ed25519")
		}
		ed.Turn("see @"+id+":~/.ssh/id_ed25519", scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().Text(), "not attached")
		assert.NotContains(t, ed.LastRequest().Text(), "hunter2")

		for _, call := range []scripted.Reply{editortest.Exec(id, "cat ~/.kube/config"), readFile(id, "~/.kube/config")} {
			asked, result := play(ed, call, thread.Decline)
			assert.Empty(t, asked)
			assert.Contains(t, result, "opened")
		}
		for _, questions := range []int{1, 0} {
			asked, result := play(ed, readFile(id, "innocent"), thread.AcceptForThread)
			assert.Len(t, asked, questions)
			assert.Contains(t, result, "hunter2")
		}

		ed.StartThread(thread.Update{ApprovalPolicy: new(thread.Never)})
		_, result := play(ed, readFile(id, key), thread.Accept)
		assert.Regexp(t, "^Refused: .*allow_read", result)
	})
}

func TestAnUnselectedLocalMachineHidesItsCredentials(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
	key := homeOf(ed, "local") + "/.netrc"
	testrig.WriteFile(t, key, "hunter2\n")
	ed.StartThread(thread.Update{Environments: workIn("devbox", "")})
	ed.Model.Play(scripted.Say("done"))
	input := []thread.Input{{Type: thread.FileInput, URI: machine.Path(key)}}
	ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: input}))
	ed.End()
	assert.Contains(t, ed.LastRequest().Text(), "credential store")
	assert.NotContains(t, ed.LastRequest().Text(), "hunter2")
}

func TestAProjectsLinksSendNothingFromOutsideIt(t *testing.T) {
	onBoth(t, stage.Plan{Files: stage.Files{"docs/notes.md": "from inside\n"}}, func(t *testing.T, ed *editortest.Editor, id string) {
		diary := homeOf(ed, id) + "/diary"
		testrig.WriteFile(t, diary, "hunter2\n")
		for link, target := range map[string]string{"AGENTS.override.md": diary, "README.md": diary, "AGENTS.md": "docs/notes.md"} {
			testrig.Symlink(t, target, ed.Path(id+":"+link))
		}
		ed.StartThread(thread.Update{Environments: workIn(id, "")})
		ed.Turn("see @README.md", editortest.Exec(id, "true"), scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().Text(), "from inside")
		assert.Contains(t, ed.LastRequest().Text(), "not attached: it leads out of the project")
		assert.NotContains(t, ed.LastRequest().Text(), "hunter2")
	})
}

func TestFullAccessKeepsAMachinesOwnLimits(t *testing.T) {
	full := func(id, cwd string) thread.Update {
		return thread.Update{SandboxMode: new(sandbox.FullAccess), ApprovalPolicy: new(thread.Never), Environments: workIn(id, cwd)}
	}
	plan := stage.Plan{Files: stage.Files{"app/.env": "hunter2\n", "other/f": "", ".git/HEAD": ""}}

	for _, backend := range []string{sandbox.Bubblewrap, sandbox.Landlock} {
		t.Run("deny_read under "+backend, func(t *testing.T) {
			onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
				giveRules(t, ed, id, "deny_read = ['**/.env']\nsandbox_backend = '"+backend+"'")
				secret, outside := ed.Path(id+":app/.env"), homeOf(ed, id)+"/out"
				require.NoError(t, os.MkdirAll(outside, 0o755))
				for _, cwd := range []string{ed.Dir(id), ed.Path(id + ":other")} {
					assert.False(t, ed.StartThread(full(id, cwd)).FullAccess)
					_, result := play(ed, editortest.Exec(id, "cat "+secret), thread.Accept)
					assert.Contains(t, result, "Permission denied")
					play(ed, escalated(id, "cat "+secret), thread.Accept)
					play(ed, readFile(id, secret), thread.Accept)
					play(ed, readFile(id, ed.Path(id+":app/.ENV")), thread.Accept)
					assert.Contains(t, ed.LastRequest().LastResult(), "deny_read")
					assert.NotContains(t, ed.LastRequest().Text(), "hunter2")

					_, result = play(ed, editortest.Exec(id, "touch "+outside+"/a "+ed.Path(id+":.git/a")), thread.Accept)
					assert.Contains(t, result, "exited with code 0", "the rest of full access holds")
				}
			})
		})
	}
	t.Run("workspace_roots", func(t *testing.T) {
		onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
			giveRules(t, ed, id, "workspace_roots = ['"+ed.Path(id+":app")+"']")
			ed.StartThread(full(id, ""))
			play(ed, editortest.Exec(id, "touch app/a other/a"), thread.Accept)
			assert.FileExists(t, ed.Path(id+":app/a"))
			assert.NoFileExists(t, ed.Path(id+":other/a"))
		})
	})
	t.Run("network", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached") }))
		t.Cleanup(server.Close)
		for rules, open := range map[string]bool{"network.enabled = false": false, "deny_read = ['app']": true} {
			onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
				giveRules(t, ed, id, rules)
				ed.StartThread(full(id, ""))
				_, result := play(ed, editortest.Exec(id, "curl -sS "+server.URL), thread.Accept)
				assert.Equal(t, open, strings.Contains(result, "reached"), result)
			})
		}
	})
}
