//go:build sandbox

package confined

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestToolsShareTheirTemporaryFilesAndAskAboutTheUsers(t *testing.T) {
	inProjects(t, func(p project) {
		unasked := func(call scripted.Reply) {
			asked, result := play(p.Editor, call, thread.Decline)
			require.Empty(p, asked, result)
		}
		copyTo := func(path string) scripted.Reply {
			return scripted.Use("copy_files", map[string]any{"source": p.id + ":file", "destination": p.id + ":" + path})
		}
		ours := "/tmp/made-" + rand.Text() + ".log"
		p.Cleanup(func() { _, _, _ = os.Remove(ours), os.Remove(ours+".bak"), os.RemoveAll(ours+".out") })
		p.user("echo copied > file")
		unasked(editortest.Patch(p.id, "*** Add File: "+ours+"\n+one\n*** Add File: "+ours+".out/a\n+one\n"))
		unasked(copyTo(ours + ".bak"))
		p.model("echo two | tee -a " + ours + " " + ours + ".bak " + ours + ".out/a")
		unasked(editortest.Patch(p.id, "*** Update File: "+ours+"\n-two\n+three\n"))
		editortest.Call(p.Editor, wire.TurnUndo, wire.TurnUndoParams{ThreadID: p.ThreadID})
		p.model("echo four >> " + ours)
		assert.Equal(p, "one\ntwo\nfour\ncopied\ntwo\none\ntwo\n", p.user("cat "+ours+" "+ours+".bak "+ours+".out/a"))

		mine := testrig.Dir(p.T, map[string]string{"install.sh": "mine\n"}) + "/install.sh"
		patch := editortest.Patch(p.id, "*** Update File: "+mine+"\n-mine\n+theirs\n")
		for _, call := range []scripted.Reply{patch, copyTo(mine + ".d"), editortest.Exec(p.id, "echo theirs >> "+mine)} {
			asked, result := play(p.Editor, call, thread.Decline)
			assert.Len(p, asked, 1, result)
		}
		assert.Equal(p, "mine\n", p.user("cat "+mine+"*"))
		asked, _ := play(p.Editor, patch, thread.Accept)
		require.Len(p, asked, 1)
		assert.Contains(p, asked[0].Reason, "temporary files of your own programs")
		assert.Equal(p, "theirs\n", testrig.ReadFile(p, mine))
	})
}

func TestTheModelIsSentToItsOwnFolderAndNobodyIsAsked(t *testing.T) {
	inProjects(t, func(p project) {
		p.model("echo $TMPDIR > own")
		own := strings.TrimSpace(p.user("cat own"))
		assert.Contains(p, p.LastRequest().Text(), own+" (for scratch files")
		name := "probe" + rand.Text()
		p.user("mkdir links; ln -s target links/" + name + ".log")
		for _, call := range []scripted.Reply{
			editortest.Exec(p.id, "echo x > /tmp/"+name+".py"),
			editortest.Exec(p.id, "cd /tmp && mkdir "+name),
			editortest.Exec(p.id, "touch /tmp/"+name+" 2>/dev/null; true"),
			editortest.Exec(p.id, "ln -s $HOME/.bashrc /tmp/"+name+".log"),
			editortest.Exec(p.id, "git init /tmp/"+name),
			editortest.Patch(p.id, "*** Add File: /tmp/"+name+"/__init__.py\n+x\n"),
			scripted.Use("copy_files", map[string]any{"source": p.id + ":links", "destination": p.id + ":/tmp"}),
		} {
			asked, result := play(p.Editor, call, thread.Decline)
			assert.Empty(p, asked)
			assert.Contains(p, result, own)
		}
		assert.Empty(p, p.user("ls -A /tmp | grep "+name+" || true"))

		p.user("rm -r " + own)
		asked, result := play(p.Editor, editortest.Patch(p.id, "*** Add File: "+own+"/try.py\n+x\n"), thread.Decline)
		require.Empty(p, asked, result)
		assert.Equal(p, "700\nx\n", p.user("stat -c %a "+own+"; cat "+own+"/try.py"))
	})
}

func TestTMPDIRMeansTheSameFolderOutsideTheSandbox(t *testing.T) {
	inProjects(t, func(p project) {
		p.model("mkdir sub; echo text > $TMPDIR/body")
		_, result := play(p.Editor, escalated(p.id, `cd sub; mv "$TMPDIR/body" .`), thread.Accept)
		require.True(p, p.has("sub/body"), result)
		_, result = play(p.Editor, escalated(p.id, "mktemp -u"), thread.Accept)
		assert.Contains(p, result, filepath.Join(os.TempDir(), "tmp."), "approved tools load nothing that commands have written")
	})
}
