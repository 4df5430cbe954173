package e2e

import (
	"crypto/sha256"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

func TestCpCopiesBetweenAnyTwoMachines(t *testing.T) {
	t.Parallel()
	files := stage.Files{"src/a:b": "1", "src/sub/.env": "A=2"}
	set := editortest.SetStage(t, stage.Plan{Files: files, Remotes: []stage.Remote{{ID: "devbox"}, {ID: "gpu"}, {ID: "off", Down: true}}})
	assert.Equal(t, finished{stdout: "Copied local:" + set.Path("src") + " to devbox:" + set.Path("devbox:one") + ": 2 files, 4 bytes.\n"},
		finish(t, program(t, set, "cp", "src", "devbox:one")))
	for _, pair := range [][2]string{{"devbox:one", "gpu:two"}, {"gpu:two/", "gpu:"}, {"gpu:" + set.Path("gpu:two"), "back/src"}, {"./src/a:b", "local:back/src/a:b"}} {
		assert.Equal(t, finished{}, finish(t, program(t, set, "cp", "-q", pair[0], pair[1])), pair)
	}
	assert.Equal(t, testrig.Tree(t, set.Path("src")), testrig.Tree(t, set.Path("back/src")))
	assert.FileExists(t, set.Path("gpu:sub/.env"))

	for _, c := range []struct{ source, destination, why string }{
		{"src", "typo:x", `there is no machine "typo"`},
		{"src", "devbox:", "write devbox:" + set.Dir("devbox") + "/src to put it in there"},
		{"src/a:b", "devbox:one", "the destination is the new name of the file"},
		{"src/a:b", "devbox:missing/", "the destination is the new name of the file"},
		{"devbox:one", "devbox:one/sub/in", "inside it"},
		{"devbox:none", "x", "does not exist"},
		{"src", "", "a path is empty"},
	} {
		failed := finish(t, program(t, set, "cp", c.source, c.destination))
		assert.Equal(t, 1, failed.status)
		assert.Contains(t, failed.stderr, c.why)
	}
	assert.Len(t, testrig.Tree(t, set.Dir("devbox")), 2)
}

func TestCpTakesAnotherMachinesOutwardLinksOnlyIfAsked(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{"venv/cfg": "1"}}}})
	require.NoError(t, os.Symlink("/bin/sh", set.Path("devbox:venv/python")))
	partial := finish(t, program(t, set, "cp", "devbox:venv", "venv"))
	assert.Equal(t, 1, partial.status)
	assert.Contains(t, partial.stderr, `"python" (to "/bin/sh")`)
	assert.FileExists(t, set.Path("venv/cfg"))
	assert.NoFileExists(t, set.Path("venv/python"))
	assert.Equal(t, finished{}, finish(t, program(t, set, "cp", "-q", "--all-links", "devbox:venv", "venv")))
	assert.FileExists(t, set.Path("venv/python"))
}

func TestCpCrossesARendezvousAndAForwarder(t *testing.T) {
	t.Parallel()
	files, far := rendezvousFiles(t), testrig.Dir(t, nil)
	url := startRendezvous(t, files, "http://127.0.0.1:0").line()
	dialOut(t, files, files, url, "forward", "--connect", startOurs(t, far, "exec-server", "--listen", "unix://s").line())
	text := strings.Repeat("\xff\x00 \r\n", 2e6)
	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"big": text}, Env: rendezvousVariables("AGENT_SIDECAR", url)})
	assert.Equal(t, finished{}, finish(t, program(t, set, "cp", "-q", "big", "remote:big")))
	assert.Equal(t, finished{}, finish(t, program(t, set, "cp", "-q", "remote:big", "back")))
	assert.Equal(t, sha256.Sum256([]byte(text)), sha256.Sum256([]byte(testrig.ReadFile(t, set.Path("back")))))
}

func TestCpDrawsABarOnATerminal(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"big": strings.Repeat("x", 2e6)}, Remotes: []stage.Remote{{ID: "devbox"}}})
	screen, status := sitAt(t, program(t, set, "cp", "big", "devbox:big")).leave()
	assert.Zero(t, status)
	assert.Regexp(t, `(?s)\d+% of 2.0 MB.*\r\x1b\[KCopied `, screen)
}
