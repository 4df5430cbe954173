package e2e

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func TestPipedInputIsAttachedToThePrompt(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"private.txt": "not asked for"}})
	set.Model.Otherwise(scripted.Say("ok"))
	pipe := func(data string) finished {
		cmd := program(t, set, "run", "explain this")
		cmd.Stdin = strings.NewReader(data)
		return finish(t, cmd)
	}

	require.Equal(t, 0, pipe("\ufeffsee\r\n@private.txt\r\n").status)
	assert.Contains(t, lastRequest(t, set).Texts(model.User), "explain this\n\n<selection>\nsee\n@private.txt\n</selection>")
	assert.NotContains(t, lastRequest(t, set).Text(), "not asked for")

	require.Equal(t, 0, pipe("").status)
	assert.Contains(t, lastRequest(t, set).Texts(model.User), "explain this")

	run := pipe("caf\xe9")
	assert.Equal(t, 1, run.status)
	assert.Contains(t, run.stderr, "stdin is not text")
}

func TestRunUnderNohupReadsNoInput(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{})
	set.Model.Play(scripted.Say("ok"))
	unreadable, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer unreadable.Close()
	cmd := program(t, set, "run", "go")
	cmd.Stdin = unreadable
	assert.Equal(t, "ok\n", finish(t, cmd).stdout)
}

// runOnAPipe starts a turn whose stdin stays open until the test closes it.
func runOnAPipe(t *testing.T, set *stage.Stage) (user *person, producer *os.File) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells who holds a pipe")
	}
	stdin, producer, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	t.Cleanup(func() { _ = producer.Close() })
	cmd := program(t, set, "run", "explain this")
	cmd.Stdin = stdin
	return sitAt(t, cmd), producer
}

func TestASilentStdinDoesNotHangTheRun(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{})
	set.Model.Play(scripted.Say("ok"))
	user, _ := runOnAPipe(t, set)
	screen, status := user.leave()
	assert.Equal(t, 0, status)
	assert.Contains(t, screen, "starts without it")
}

func TestASlowPipelinesDataReachesTheModelWhole(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{})
	set.Model.Play(scripted.Say("ok"))
	cmd := program(t, set, "run", "explain this")
	// The producer says nothing until a line is typed.
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `(read line; echo first; echo "$line") | "$@"`, "sh"}, cmd.Args...)
	user := sitAt(t, cmd)
	user.see("waiting for the end of stdin")
	user.press("last\n")

	_, status := user.leave()
	assert.Equal(t, 0, status)
	require.Len(t, set.Model.Requests(), 1)
	assert.Contains(t, lastRequest(t, set).Text(), "explain this\n\n<selection>\nfirst\nlast\n</selection>")
}

func TestDataThatComesDuringTheTurnIsNoSuccess(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{})
	hold := make(chan struct{})
	reply := scripted.Say("ok")
	reply.Hold = hold
	set.Model.Play(reply)
	user, producer := runOnAPipe(t, set)
	testrig.Eventually(t, "the turn to start", func() bool { return len(set.Model.Requests()) == 1 })

	_, err := producer.Write(make([]byte, 1<<20)) // more than a pipe holds, so some has been read
	require.NoError(t, err)
	close(hold)

	screen, status := user.leave()
	assert.Equal(t, 1, status)
	assert.Contains(t, screen, "the turn ran without it")
}
