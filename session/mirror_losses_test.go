package session

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// A lossRig has a filled mirror with 20 files in few and 21 in many, and a user who declines.
type lossRig struct {
	*rig
	all    []string
	asked  []string
	answer func() thread.Decision
}

func newLossRig(t *testing.T) *lossRig {
	files := map[string]string{}
	for folder, count := range map[string]int{"few": 20, "many": 21} {
		for i := range count {
			files[fmt.Sprintf("local/%s/%d", folder, i)] = fmt.Sprintln(folder, i)
		}
	}
	r := &lossRig{rig: newMirrorRig(t, confinedAndAsking, files), answer: func() thread.Decision { return thread.Decline }}
	r.approve = func(_ context.Context, approval thread.Approval) (thread.Answer, error) {
		r.asked = append(r.asked, approval.Title)
		return thread.Answer{Decision: r.answer()}, nil
	}
	r.work()
	r.all = r.names("local")
	return r
}

// work runs a command that changes a file there, and one that has the mirror brought up to date.
func (r *lossRig) work() {
	r.turn("go", shell("box", "echo more >>a.txt"), shell("box", "true"), done())
}

func (r *lossRig) lose(name string) { require.NoError(r.t, os.RemoveAll(r.path("box/app/"+name))) }

func (r *lossRig) hasAskedAndKeptAll(title string) {
	r.t.Helper()
	assert.Equal(r.t, []string{title + " in " + r.path("local") + " too?"}, r.asked)
	assert.Subset(r.t, r.names("local"), r.all)
	assert.Equal(r.t, r.names("local"), r.names("box/app"))
	assert.Equal(r.t, "many 7\nmany 7\n", r.read("local/many/7")+r.read("box/app/many/7"))
}

func TestManyFilesThatVanishFromAMirrorGoHereOnlyWithConsent(t *testing.T) {
	r := newLossRig(t)
	r.lose("many")
	r.work()
	r.hasAskedAndKeptAll("Delete 21 files")
	assert.Equal(t, "a\nmore\nmore\n", r.read("local/a.txt"))
	assert.Contains(t, r.warnings(), "are sent again")

	r.lose("few")
	r.work()
	assert.Len(t, r.asked, 1)
	assert.NoDirExists(t, r.path("local/few"))

	r.answer = func() thread.Decision { return thread.Accept }
	r.lose("many")
	r.work()
	assert.Len(t, r.asked, 2)
	assert.Equal(t, []string{"a.txt", "b.txt"}, r.names("local"))
}

func TestHalfOfASmallProjectGoesHereOnlyWithConsent(t *testing.T) {
	r := newLossRig(t)
	r.turn("go", shell("box", "rm many/*"), shell("box", "rm few/?"), shell("box", "rm few/1[0-4]"), shell("box", "rm few/1[5-7]"), done())
	require.Empty(t, r.asked)
	r.lose("few")
	r.work()
	assert.Equal(t, []string{"Delete 2 files in " + r.path("local") + " too?"}, r.asked)
	assert.Equal(t, []string{"a.txt", "b.txt", "few/18", "few/19"}, r.names("box/app"))
}

func TestNoCommandRunsOnAMirrorThatHasJustLostItsOnlyFile(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	r.approve = func(context.Context, thread.Approval) (thread.Answer, error) {
		return thread.Answer{Decision: thread.Decline}, nil
	}
	r.turn("go", shell("box", "rm b.txt"), done())
	require.NoError(t, os.Remove(r.path("box/app/a.txt")))

	assert.Contains(t, r.turn("go", shell("box", "echo more >>a.txt"), done()).LastResult(), "the command has not run")
	r.turn("go", shell("box", "echo more >>a.txt"), done())
	assert.Equal(t, "a\nmore\n", r.read("local/a.txt"))
}

func TestWhatACommandDeletesOrTheUserMovesInAMirrorNeedsNoConsent(t *testing.T) {
	r := newLossRig(t)
	require.NoError(t, os.Rename(r.path("box/app/many"), r.path("box/app/moved")))
	r.work()
	assert.Len(t, r.names("local/moved"), 21)
	r.turn("go", shell("box", "rm moved/*"), done())
	assert.NoDirExists(t, r.path("local/moved"))
	assert.Empty(t, r.asked)
}

func TestManyFilesThatAreEmptiedInAMirrorAreLostToo(t *testing.T) {
	r := newLossRig(t)
	for _, name := range r.names("box/app/many") {
		r.write("box/app/many/"+name, "")
	}
	r.work()
	r.hasAskedAndKeptAll("Delete or empty 21 files")
}

func TestTheLossOfNearlyAllOfAMirrorNeedsConsentWhoeverCausedIt(t *testing.T) {
	r := newLossRig(t)
	r.turn("go", shell("box", "rm few/* many/* a.txt; echo ok >report"), shell("box", "true"), done())
	r.hasAskedAndKeptAll("Delete 42 files")
}

func TestACommandInTheBackgroundExplainsNoLossInAMirror(t *testing.T) {
	r := newLossRig(t)
	server := scripted.Use("exec_command", args{"cmd": "sleep 600", "environment_id": "box", "yield_time_ms": 1})
	next := scripted.Reply{Compute: func(scripted.Request) scripted.Reply {
		assert.NoError(t, os.RemoveAll(r.path("box/app/many")))
		return shell("box", "echo more >>a.txt")
	}}
	r.turn("go", server, next, shell("box", "true"), done())
	r.hasAskedAndKeptAll("Delete 21 files")
}

func TestALossThatIsMendedWhileTheUserIsAskedDeletesNothing(t *testing.T) {
	r := newLossRig(t)
	require.NoError(t, os.Rename(r.path("box/app/many"), r.path("box/away")))
	r.answer = func() thread.Decision {
		assert.NoError(t, os.Rename(r.path("box/away"), r.path("box/app/many")))
		return thread.Accept
	}
	r.turn("go", shell("box", "echo more >>a.txt"), done())
	r.hasAskedAndKeptAll("Delete 21 files")
}

func TestANewThreadAsksAboutALossBeforeItsFirstCommand(t *testing.T) {
	r := newLossRig(t)
	r.lose("many")
	assert.Contains(t, r.startMirror("box/app").turn("go", shell("box", "cat many/7"), done()).LastResult(), "many 7\n")
	r.hasAskedAndKeptAll("Delete 21 files")
}

func TestAMirrorThatIsRestoredFromACopyRevertsNothingHere(t *testing.T) {
	for _, side := range []string{"local", "box"} {
		t.Run("changed on "+side, func(t *testing.T) {
			r := newLossRig(t)
			require.NoError(t, os.CopyFS(r.path("box/snapshot"), os.DirFS(r.path("box/app"))))
			r.turn("go", shell(side, "echo newer >b.txt; echo new >new"), shell("box", "true"), done())
			r.lose("")
			require.NoError(t, os.Rename(r.path("box/snapshot"), r.path("box/app")))

			assert.Contains(t, r.turn("go", shell("box", "touch ran"), done()).LastResult(), "has gone back to an earlier state")
			assert.NoFileExists(t, r.path("box/app/ran"))
			r.answer = func() thread.Decision { return thread.Accept }
			r.work()
			assert.Equal(t, "newer\nnew\nnewer\n", r.read("local/b.txt")+r.read("local/new")+r.read("box/app/b.txt"))
		})
	}
}
