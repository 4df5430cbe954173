package session

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func (r *rig) awaitWaitFor(id string) {
	r.t.Helper()
	awaitEvent(r, func(e thread.ItemStarted) bool {
		return e.Item.Tool != nil && e.Item.Tool.Title == "Wait for "+id+" to connect" && e.Item.EnvironmentID == id
	})
}

func (r *rig) toolUses() (uses []string) {
	for _, item := range r.items(thread.ToolUse) {
		uses = append(uses, item.Tool.Title+": "+string(item.Status))
	}
	return uses
}

func TestCallsThatWaitForAMachineShareAnItem(t *testing.T) {
	r := newRig(t, unconfined, nil)
	release := r.addSlowRemote("box", "")
	both := shell("box", "echo one")
	both.Calls = append(both.Calls, shell("box", "echo two").Calls...)
	id := r.prompt("go", both, shell("box", "echo three"), done())
	r.awaitWaitFor("box")
	release()

	assert.Len(t, r.complete(id).Results(), 3)
	assert.Equal(t, []string{"Wait for box to connect: completed"}, r.toolUses())
}

func TestAWaitForAMachineEndsAsTheCallDoes(t *testing.T) {
	r := newRig(t, unconfined, nil)
	release := r.addSlowRemote("bad", "echo refused >&2; exit 1")
	r.addSlowRemote("silent", "")
	id := r.prompt("go", shell("bad", "true"), shell("silent", "true"))
	r.awaitWaitFor("bad")
	release()
	r.awaitWaitFor("silent")
	r.session.Interrupt()
	r.awaitEnd(id)

	assert.Equal(t, []string{
		"Wait for bad to connect: failed", "exec_command: failed", "Wait for silent to connect: interrupted", "exec_command: interrupted",
	}, r.toolUses())
}

func TestAWaitForALinkThatDroppedDuringTheStepIsShown(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/f": "text\n"})
	release := r.addSlowRemote("box", fmt.Sprintf("echo $$ > %s", r.path("pid")))
	r.start(thread.Update{})
	release()
	r.awaitBox()
	read, answer := held(scripted.Use("read_file", args{"environment_id": "box", "path": "f"}))
	id := r.prompt("go", read, done())
	r.awaitRequest(1)

	pid, err := strconv.Atoi(strings.TrimSpace(r.read("pid")))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	awaitEvent(r, func(e thread.EnvironmentChanged) bool { return e.Status == thread.Reconnecting })
	answer()
	r.awaitWaitFor("box")
	release()

	assert.Contains(t, r.complete(id).LastResult(), "text")
}
