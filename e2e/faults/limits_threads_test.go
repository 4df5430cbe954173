//go:build faults

package faults

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfThreads(t *testing.T) {
	page := func(ed *editortest.Editor) string {
		editortest.Call(ed, wire.ThreadClose, ed.Thread())
		snapshot := editortest.Call(ed, wire.ThreadResume, ed.Thread())
		return fmt.Sprintf("%d turns, more: %t, from: %.80s", len(snapshot.Turns), snapshot.More, snapshot.Turns[0].Items[0].Text)
	}
	tryLimits(t, []limit{
		{name: "a title", edge: 200, accepted: "ok", refusal: "1 to 200 characters", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Turn("go")
			return outcome(editortest.Try(ed, wire.ThreadRename, wire.ThreadRenameParams{ThreadID: ed.ThreadID, Title: strings.Repeat("é", n)}))
		}},
		{name: "a page's turns", edge: 20, accepted: "20 turns, more: false", refusal: "20 turns, more: true", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			for range n {
				ed.Turn("go")
			}
			return page(ed)
		}},
		// These two count whole records, which add less than 4 KiB.
		{name: "a page's bytes", edge: 2*miB - 4*kiB, past: 2 * miB, accepted: "2 turns, more: false", refusal: "1 turns, more: true", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Turn("go")
			ed.Turn("go", scripted.Say(filled(n)))
			return page(ed)
		}},
		{name: "a turn's bytes", edge: 8*miB - 4*kiB, past: 8 * miB, accepted: "from: go", refusal: "too long to show whole", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Turn("go", scripted.Say(filled(n)))
			return page(ed)
		}},
		{name: "a stored record", past: 256*miB + 1, refusal: "were skipped (1)", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Turn("go")
			editortest.Call(ed, wire.ThreadClose, ed.Thread())
			log, err := os.OpenFile(filepath.Join(ed.Home, "threads", ed.ThreadID, "log.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
			require.NoError(t, err)
			defer log.Close()
			_, err = io.Copy(log, streamed(`{"type":"title","title":"`, "\"}\n", n+len("\n")))
			require.NoError(t, err)
			editortest.Call(ed, wire.ThreadResume, ed.Thread())
			return send(ed, thread.Update{}, editortest.Text("go")...)
		}},
		// The next message adds a few tokens.
		{name: "tokens before a compaction", edge: 85_000 - 100, past: 85_001, accepted: "ok 0", refusal: "ok 1", try: func(t *testing.T, n int) string {
			ed := setup{config: "models.small.context_window = 100_000"}.editor(t)
			ed.StartThread(thread.Update{Model: new("small")})
			ed.Turn("go", scripted.Reply{Text: []string{"hi"}, Usage: thread.Usage{Input: n}})
			next := ed.Turn("go", scripted.Reply{Text: []string{"hi"}, Usage: thread.Usage{Input: n + 50}}) // a lower count would mean a cut prompt
			return outcome(len(editortest.Items(next, thread.Compaction)), nil)
		}},
		{name: "steps that a compaction keeps", edge: 31 * kiB, past: 32 * kiB, accepted: "ok true", refusal: "ok false", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Turn("go", printing(n))
			ed.Follow(editortest.Call(ed, wire.ThreadCompact, ed.Thread()))
			ed.End()
			ed.Turn("go")
			return outcome(strings.Contains(ed.LastRequest().Text(), filled(n)), nil)
		}},
	})
}

func TestLimitsOfFileSearch(t *testing.T) {
	search := func(t *testing.T, ed *editortest.Editor, query string) string {
		ed.Turn("go")
		found := editortest.Call(ed, wire.FileSearch, wire.FileSearchParams{ThreadID: ed.ThreadID, Query: query}).Files
		require.LessOrEqual(t, len(found), 50)
		return outcome(strings.Contains(fmt.Sprint(found), "leaf"), nil)
	}
	const found, missed = "ok true", "ok false"
	tryLimits(t, []limit{
		{name: "matches", edge: 50, accepted: found, refusal: missed, try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"f-leaf": ""}}.editor(t)
			crowd(t, ed.Path("."), n-1)
			return search(t, ed, "f")
		}},
		{name: "names of an attached folder", edge: 300, accepted: "ok false", refusal: "ok true", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"d/leaf": ""}}.editor(t)
			crowd(t, ed.Path("d"), n-1)
			ed.Turn("see @d/")
			return outcome(strings.Contains(ed.LastRequest().Text(), "[there is more]"), nil)
		}},
	})

	// An indexed folder has none of the limits of a walk.
	deep := strings.Repeat("d/", 13) + "leaf"
	require.Equal(t, found, search(t, setup{files: stage.Files{deep: ""}}.editor(t), "leaf"))
	crowded := setup{files: stage.Files{"top/z/leaf": ""}}.editor(t)
	crowd(t, crowded.Path("top"), 10_000)
	require.Equal(t, found, search(t, crowded, "leaf"))
}

func TestLimitsOfACP(t *testing.T) {
	open := func(t *testing.T) (p *peer, session, prompt object) {
		p = setup{}.start(t, "acp")
		p.must("initialize", object{"protocolVersion": 1})
		session = object{"cwd": p.Dir(thread.LocalID), "mcpServers": []any{}}
		var answer struct {
			Result object `json:"result"`
		}
		require.NoError(t, json.Unmarshal([]byte(p.must("session/new", session)), &answer))
		session["sessionId"] = answer.Result["sessionId"]
		return p, session, object{"sessionId": session["sessionId"], "prompt": []object{{"type": "text", "text": "go"}}}
	}
	tryLimits(t, []limit{
		{name: "output", edge: 8 * kiB, accepted: filled(8 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			p, _, prompt := open(t)
			p.Model.Play(printing(n))
			p.request("session/prompt", prompt)
			return p.await(`"status":"completed"`)
		}},
		{name: "loaded turns", edge: 200, accepted: "the first answer", refusal: "Earlier", try: func(t *testing.T, n int) string {
			p, session, prompt := open(t)
			p.Model.Play(scripted.Say("the first answer"))
			for range n {
				p.must("session/prompt", prompt)
			}
			p.must("session/close", session)
			p.heard.Reset()
			p.must("session/load", session)
			require.Equal(t, 200, strings.Count(p.heard.String(), "user_message_chunk"))
			return p.heard.String()
		}},
	})
}
