package session

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

// latch returns a command that blocks until open is called.
func (r *rig) latch(name string) (wait string, open func()) {
	path := r.path(name)
	require.NoError(r.t, syscall.Mkfifo(path, 0o600))
	return "cat " + path, func() { require.NoError(r.t, os.WriteFile(path, nil, 0)) }
}

// told returns the model's notes of one kind.
func (r *rig) told(element string) (notes []string) {
	for _, entry := range r.session.history.Entries() {
		if entry.Kind == model.Context && strings.HasPrefix(entry.Text, "<"+element+">") {
			notes = append(notes, entry.Text)
		}
	}
	return notes
}

func (r *rig) awaitExit(code int) {
	r.t.Helper()
	awaitEvent(r, func(e thread.ItemCompleted) bool {
		return e.Item.Command != nil && e.Item.Command.ExitCode != nil && *e.Item.Command.ExitCode == code
	})
}

func TestTheModelHearsOnceThatACommandHasEnded(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		wait, open := r.latch("latch")
		r.turn("build", background(wait+"; seq 100; exit 7", false), done())
		assert.Empty(t, r.told("command_ended"))
		open()
		r.awaitExit(7)

		last := r.turn("and?", poll(), done())
		notes := r.told("command_ended")
		require.Len(t, notes, 1)
		assert.Contains(t, notes[0], fmt.Sprintf("Session ID 1 on %s exited with code 7", r.session.State().Settings.Environments[0].EnvironmentID))
		assert.Contains(t, notes[0], ":\n71\n72\n")
		assert.Contains(t, last.LastResult(), "Output:\n1\n2\n", "the whole output can still be read")
	})
}

func TestAMessageEndsALongWaitAndALongerWishIsCutOpenly(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		id := r.prompt("build", scripted.Use("exec_command", args{"cmd": "echo begun; " + forever, "yield_time_ms": 1e30}), done())
		r.awaitOutput("begun")
		_, err := r.session.Steer(Prompt{Input: text("meanwhile")})
		require.NoError(t, err)
		assert.Contains(t, r.complete(id).LastResult(), "Process running with session ID 1\nyield_time_ms was cut to its limit of 1800000")
	})
}

func TestNohupIsNotReportedAsIfItWouldSurvive(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		const note = "ends when the conversation closes"
		assert.Contains(t, r.turn("go", shell("", "nohup "+forever+" >/dev/null 2>&1 &"), done()).LastResult(), note)
		assert.Contains(t, r.turn("go", background("nohup "+forever, false), done()).LastResult(), note)
		assert.NotContains(t, r.turn("go", shell("", "nohup true"), done()).LastResult(), note)
	})
}

func TestAJobOnAMirrorSeesTheLocalChangesAndItsOwnComeBack(t *testing.T) {
	r := newMirrorRig(t, unconfined, nil)
	detached := func(cmd string, yieldMs int) scripted.Reply {
		return scripted.Use("exec_command", args{"cmd": cmd, "environment_id": "box", "detach": true, "yield_time_ms": yieldMs})
	}
	r.turn("go", detached("cp a.txt early.txt", 60_000), done())
	assert.Equal(t, "a\n", r.read("local/early.txt"))

	wait, open := r.latch("latch")
	r.turn("go", detached(wait+"; cp b.txt late.txt", 250), done())
	id := r.session.ID()
	r.host.Close()
	open()
	r.newHost()
	resumed, err := r.host.Resume(id)
	require.NoError(t, err)
	r.attach(resumed)
	testrig.Eventually(t, "the job has ended", func() bool { return len(resumed.Terminals().List()) == 0 })
	r.turn("and?", done())
	assert.Equal(t, "b\n", r.read("local/late.txt"))
}
