package threads

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

var longFile = stage.Files{"long": "the first line\n" + strings.Repeat("and one more line of text\n", 3000)}

func readLong() scripted.Reply { return scripted.Use("read_file", map[string]any{"path": "long"}) }

// An ollama stands before the scripted model, and tells its window once a request has loaded it.
type ollama struct {
	window atomic.Int64
	loaded atomic.Bool
}

func (o *ollama) restart(window int64) {
	o.window.Store(window)
	o.loaded.Store(false)
}

func startOllama(t *testing.T, window int64, files stage.Files) (*editortest.Editor, *ollama) {
	o, behind := new(ollama), new(atomic.Pointer[url.URL])
	o.restart(window)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", behind.Load().Host }}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			o.loaded.Store(true)
			proxy.ServeHTTP(w, r)
		case r.URL.Path != "/api/ps":
			http.NotFound(w, r)
		case o.loaded.Load():
			fmt.Fprintf(w, `{"models":[{"name":"scripted:latest","context_length":%d}]}`, o.window.Load())
		default:
			fmt.Fprint(w, `{"models":[]}`)
		}
	}))
	t.Cleanup(front.Close)
	ed := editortest.Start(t, stage.Plan{Files: files, Config: unasked + fmt.Sprintf("model_providers.ollama.base_url = %q\n", front.URL+"/v1")})
	address, err := url.Parse(ed.Model.URL)
	require.NoError(t, err)
	behind.Store(address)
	ed.StartThread(thread.Update{Provider: new("ollama"), Model: new("scripted")})
	return ed, o
}

func TestADefaultOllamaEndsInItsFixAndWorksOnceThatIsMade(t *testing.T) {
	ed, server := startOllama(t, 4096, stage.Files{"AGENTS.md": strings.Repeat("Keep it tidy.\n", 300)})
	ed.Model.Play(shell("touch blind"))
	ed.Prompt("the task")
	assert.Regexp(t, `4096 tokens \(from Ollama\).*OLLAMA_CONTEXT_LENGTH=32768`, ed.End().Error)
	assert.NoFileExists(t, ed.Path("blind"), "the model wrote that call without all of its prompt")

	server.restart(32768)
	assert.Empty(t, editortest.Items(ed.Turn("again", done()), thread.Compaction))
	assert.Contains(t, ed.LastRequest().Text(), "the task")
}

func TestResultsAreSizedToASmallWindow(t *testing.T) {
	for name, reply := range map[string]scripted.Reply{
		"a read":    readLong(),
		"a command": shell("cat long"),
		"several":   {Calls: append(append(readLong().Calls, shell("cat long").Calls...), readLong().Calls...)},
	} {
		t.Run(name, func(t *testing.T) {
			ed, _ := startOllama(t, 8192, longFile)
			assert.Empty(t, editortest.Items(ed.Turn("the task", reply, done()), thread.Compaction))
			assert.Contains(t, ed.LastRequest().LastResult(), "the first line")
			assert.Regexp(t, "For more, use offset|bytes omitted", ed.LastRequest().LastResult())
			assert.Less(t, len(ed.LastRequest().Body), 8192*4)
		})
	}
}

func TestAReplyToAPromptThatWasCutIsTakenBack(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked, Files: longFile})
	blind := shell("touch blind")
	blind.Text, blind.Usage = []string{"What was the task?"}, thread.Usage{Input: 8000}
	turn := ed.Turn("the task", readLong(), blind, blind, scripted.Say("the notes"), done())
	require.NoFileExists(t, ed.Path("blind"))
	assert.Len(t, editortest.Items(turn, thread.Compaction), 1)
	assert.Contains(t, ed.LastRequest().Text(), "the task")
	assert.NotContains(t, ed.LastRequest().Text(), "What was the task?")
	awaitWarning(ed, "judged by what the server has cut")
}

func TestAReplyThatRunsIntoTheWindowIsMadeAgain(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: "model_context_window = 20000\n"})
	half := scripted.Reply{Text: []string{"half of"}, Truncated: true, Usage: thread.Usage{Input: 16_000, Output: 4000}}
	turn := ed.Turn("the task", half, scripted.Say("the notes"), done())
	assert.Len(t, editortest.Items(turn, thread.Compaction), 1)
	assert.NotContains(t, ed.LastRequest().Text(), "half of")
}

func TestARefusalInUnknownWordsIsTriedWithoutTheConversation(t *testing.T) {
	refusal := scripted.Reply{Status: http.StatusBadRequest, Message: "Eingabe zu lang"}
	ed := editortest.Start(t, stage.Plan{Files: longFile})
	ed.Model.Play(readLong(), refusal, refusal)
	ed.Prompt("the task")
	failed := ed.End()
	assert.Contains(t, failed.Error, "Eingabe zu lang")
	assert.Empty(t, editortest.Items(failed, thread.Compaction), "a short request was refused too, so length is not the cause")

	turn := ed.Turn("again", refusal, scripted.Say("yes"), done())
	assert.Empty(t, editortest.Items(turn, thread.Compaction), "the refusal was a passing one")

	turn = ed.Turn("again", refusal, scripted.Say("yes"), refusal, scripted.Say("the notes"), done())
	assert.Equal(t, "the notes", editortest.Items(turn, thread.Compaction)[0].Text)
}

func TestAModelThatWritesNoSummaryDoesNotEndTheThread(t *testing.T) {
	full, blank := scripted.Reply{Status: http.StatusBadRequest, Message: "prompt is too long"}, scripted.Say("<think>hm")
	ed := editortest.Start(t, stage.Plan{Files: longFile})
	turn := ed.Turn("the task", readLong(), full, blank, done())
	assert.Contains(t, editortest.Items(turn, thread.Compaction)[0].Text, "the first line")
	assert.Contains(t, ed.LastRequest().Text(), "the task")
}
