package threads

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestAThreadsCostOutlastsARewindAndACrash(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked + "\n" + `models."*".price = { input = 100, cached_input = 10, output = 1000 }`})
	priced := func(reply scripted.Reply) scripted.Reply {
		reply.Usage = thread.Usage{Input: 20_000, CachedInput: 10_000, Output: 400}
		return reply
	}
	const each = 1 + 0.1 + 0.4
	assert.InDelta(t, 2*each, ed.Turn("first", priced(editortest.Exec("local", "true")), priced(done())).Usage.CostUSD, 1e-9)
	second := ed.Turn("second", priced(done()))
	assert.InDelta(t, 3*each, reopen(ed).CostUSD, 1e-9)

	editortest.Call(ed, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: ed.ThreadID, ItemID: second.Items[0].ID})
	assert.InDelta(t, 3*each, reopen(ed).CostUSD, 1e-9)

	ed.Model.Play(editortest.Exec("local", "echo building; exec sleep 603"))
	ed.Prompt("third")
	ed.Await(editortest.Output("building\n"))
	ed.Kill()
	assert.InDelta(t, 3*each, reopen(ed).CostUSD, 1e-9)
}
