package session

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

func TestASteeringMessageKeepsItsFilesWhenTheTurnIsCutShort(t *testing.T) {
	for name, nextRequest := range map[string]func(*rig) string{
		"stopped": func(r *rig) string {
			r.session.Interrupt()
			return r.turn("carry on", done()).Text()
		},
		"continued": func(r *rig) string {
			r.model.Play(done())
			id, err := r.session.Continue(Prompt{})
			require.NoError(r.t, err)
			return r.complete(id).Text()
		},
		"closed": func(r *rig) string {
			r.reopen()
			return r.turn("carry on", done()).Text()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, unconfined, map[string]string{
				"local/a.txt": "attached here", "local/b.txt": "mentioned here", "box/a.txt": "attached there", "box/b.txt": "mentioned there",
				"home/skills/review/SKILL.md": skillFile("Review", "review body"),
			})
			r.startWithBox()
			never, _ := held(done())
			r.prompt("go", never)
			r.awaitRequest(1)
			_, err := r.session.Steer(Prompt{Input: append(text("$review @b.txt and @box:b.txt"),
				thread.Input{Type: thread.FileInput, URI: machine.Path(r.path("local/a.txt"))},
				thread.Input{Type: thread.FileInput, EnvironmentID: "box", URI: machine.Path(r.path("box/a.txt"))},
			)})
			require.NoError(t, err)

			seen := nextRequest(r)
			for _, want := range []string{"attached here", "attached there", "mentioned here", "mentioned there", "review body"} {
				assert.Contains(t, seen, want)
			}
		})
	}
}

func TestAStoppedTurnNamesAFileThatItCouldNotWaitFor(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.addSlowRemote("box", "")
	id := r.prompt("read @box:a.txt")
	r.session.Interrupt()

	assert.Equal(t, thread.Interrupted, r.awaitEnd(id).Status)
	awaitEvent(r, func(w thread.Warning) bool {
		return w.Message == "box:a.txt [not attached: "+errStoppedUnread.Error()+"]"
	})
	assert.Contains(t, r.turn("again", done()).Text(), `<attached_file environment="box" path="a.txt">`)
}
