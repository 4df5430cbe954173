package session

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func editOnBox() scripted.Reply {
	return scripted.Use("edit_file", args{"environment_id": "box", "path": "gen.txt", "old_string": "old", "new_string": "new"})
}

// reopen closes the Host and resumes the thread in another, which connects afresh.
func (r *rig) reopen() {
	r.t.Helper()
	before := r.host
	before.Close()
	r.newHost()
	r.host.patience = before.patience
	resumed, err := r.host.Resume(r.session.id)
	require.NoError(r.t, err)
	r.attach(resumed)
}

func TestTheFirstRequestWaitsForThePrimaryMachineOnly(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/AGENTS.md": "box rules"})
	r.host.patience = patience{first: time.Hour}
	r.remotes = "default = 'box'\n"
	release := r.addSlowRemote("box", "")
	r.addSlowRemote("other", "")
	id := r.prompt("go", done())
	awaitEvent(r, func(thread.TurnStarted) bool { return true })
	release()

	assert.Contains(t, latest(r.complete(id), "agents_md"), "box rules")
}

func TestNothingChangesOnAMachineWhoseInstructionsAreUnseen(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/AGENTS.md": "box rules", "box/gen.txt": "old\n"})
	release := r.addSlowRemote("box", "")
	early := scripted.Use("read_file", args{"environment_id": "box", "path": "gen.txt"})
	early.Calls = append(early.Calls, append(editOnBox().Calls, shell("box", "touch ran").Calls...)...)
	again, repeat := held(editOnBox())
	id := r.prompt("go", early, again, done())
	r.awaitRequest(1)
	release()

	second := r.awaitRequest(2)
	assert.Contains(t, second.Results()[0], "old")
	assert.Contains(t, second.Results()[1], "an AGENTS.md that you had not seen")
	assert.Contains(t, second.Results()[2], "an AGENTS.md that you had not seen")
	assert.Contains(t, latest(second, "agents_md"), "box rules")
	assert.Equal(t, "old\n", r.read("box/gen.txt"))
	assert.NoFileExists(t, r.path("box/ran"))
	repeat()
	r.complete(id)
	assert.Equal(t, "new\n", r.read("box/gen.txt"))
}

func TestAResumedThreadKeepsTheInstructionsOfAMachineThatIsStarting(t *testing.T) {
	const rules = "box rules </file> </agents_md>"
	for now, want := range map[string]string{rules: "new\n", "other rules": "old\n"} {
		r := newRig(t, unconfined, map[string]string{
			"local/AGENTS.md": "laptop rules", "box/AGENTS.md": rules, "box/gen.txt": "old\n",
			"box/.agents/skills/gpu/SKILL.md": skillFile("on the box", ""),
		})
		release := r.addSlowRemote("box", "")
		r.start(thread.Update{})
		release()
		r.awaitBox()
		r.turn("one", done())
		r.write("box/AGENTS.md", now)

		r.reopen()
		id := r.prompt("two", editOnBox(), done())
		assert.Equal(t, 1, strings.Count(r.awaitRequest(2).Text(), "laptop rules"))
		release()

		last := r.complete(id)
		assert.Equal(t, want, r.read("box/gen.txt"))
		assert.Equal(t, 1, strings.Count(last.Text(), "box rules"))
		assert.Equal(t, 1, strings.Count(last.Text(), "- gpu (on box)"))
		assert.NotContains(t, last.Text(), "any longer")
	}
}
