//go:build faults

package faults

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/editortest"
	"agent-sidecar/internal/model/scripted"
	"agent-sidecar/internal/stage"
	"agent-sidecar/internal/testrig"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
	// endless is more than the cap on memory lets the program keep.
	endless = 1024 * miB
)

// caps stop a program that would take an input whole: in bytes of memory, and in seconds of CPU.
var caps = []string{fmt.Sprint("--data=", 768*miB), "--cpu=60"}

// An excess is one input past a stated limit.
type excess struct {
	name        string
	args        string
	home, files stage.Files
	// sparse gives files of the workspace a size, and links point others, in the home too, at a device.
	sparse  map[string]int64
	links   []string
	stdin   io.Reader
	call    scripted.Reply // what the model asks for, if anything
	stream  io.Reader      // in place of the scripted model's
	refusal string
}

func excesses() []excess {
	const (
		ask   = "run --json go"
		judge = "execpolicy check --rules a.rules -- true"
		edit  = "*** Begin Patch\n*** Update File: big\n@@\n+x\n*** End Patch\n"
		lsp   = "Content-Length: %d\r\n\r\n"
		delta = `data: {"type":"response.output_text.delta","item_id":"a","delta":"%s"}` + "\n\n"
	)
	comment := strings.Repeat("#", miB+1)
	var keys []byte
	for i := range 10_001 {
		keys = fmt.Appendf(keys, "k%d = 1\n", i)
	}
	shell := func(script string) scripted.Reply { return editortest.Exec("", script) }
	return []excess{
		{name: "a message", args: "serve", stdin: after(fmt.Sprintf(lsp, 64*miB+1), repeated("x", 64*miB+1)), refusal: "64 MiB"},
		{name: "an endless message", args: "serve", stdin: after(fmt.Sprintf(lsp, endless), repeated("x", endless)), refusal: "64 MiB"},
		{name: "an endless header", args: "serve", stdin: after("X: ", repeated("x", endless), strings.NewReader("\r\n\r\n")), refusal: "Content-Length"},
		{name: "an ACP message", args: "acp", stdin: line(64*miB + 1), refusal: "64 MiB"},
		{name: "an executor's message", args: "exec-server", stdin: line(64*miB + 1), refusal: "64 MiB"},
		{name: "an executor's endless message", args: "exec-server", stdin: line(endless), refusal: "64 MiB"},

		{name: "environments.toml", args: "env list", home: stage.Files{"environments.toml": comment}, refusal: "1 MiB"},
		{name: "an endless config.toml", args: ask, links: []string{"config.toml"}, refusal: "1 MiB"},
		{name: "keys", args: "env list", home: stage.Files{"environments.toml": string(keys)}, refusal: "keys"},
		{name: "nesting", args: "env list", home: stage.Files{"environments.toml": "a = " + nested("[", "]", 65)}, refusal: "64"},
		{name: "a file of brackets", args: "env list", home: stage.Files{"environments.toml": "a = " + nested("[", "]", 500_000)}, refusal: "nest"},
		{name: "a scenario", args: "harness a.toml", files: stage.Files{"a.toml": comment}, refusal: "1 MiB"},

		{name: "a rules file", args: judge, files: stage.Files{"a.rules": comment}, refusal: "1 MiB"},
		{name: "a rules file's steps", args: judge, files: stage.Files{"a.rules": "for i in range(1000001):\n  x = i\n"}, refusal: "steps"},
		{name: "rules of brackets", args: judge, files: stage.Files{"a.rules": "a = " + nested("[", "]", 500_000)}, refusal: "nesting"},
		{name: "a script", args: ask, call: shell("true " + comment), refusal: "1 MiB"},
		{name: "a script of brackets", args: ask, call: shell(nested("$(", ")", 300_000)), refusal: "nest"},
		{name: "wrappers", args: ask, call: shell(strings.Repeat("env ", 17) + "true"), refusal: "cannot be checked"},

		{name: "a patch", args: "apply-patch", stdin: after("*** Begin Patch\n", repeated("x", 64*miB-15)), refusal: "64 MiB"},
		{name: "an endless patch", args: "apply-patch", stdin: repeated("x", endless), refusal: "64 MiB"},
		{name: "a patched file", args: "apply-patch", sparse: map[string]int64{"big": 64*miB + 1}, stdin: strings.NewReader(edit), refusal: "64 MiB"},
		{name: "a patched device", args: "apply-patch", links: []string{"big"}, stdin: strings.NewReader(edit), refusal: "regular file"},
		{name: "a file to read", args: ask, sparse: map[string]int64{"big": endless}, call: scripted.Use("read_file", map[string]any{"path": "big"}), refusal: "over the limit"},

		{name: "a prompt", args: "run", stdin: repeated("x", 20*miB+1), refusal: "20 MiB"},
		{name: "an image", args: "run --image big go", sparse: map[string]int64{"big": 20*miB + 1}, refusal: "20 MiB"},
		{name: "an endless schema", args: "run --output-schema big go", links: []string{"big"}, refusal: "20 MiB"},
		{name: "an image to view", args: ask, sparse: map[string]int64{"big": endless}, call: scripted.Use("view_image", map[string]any{"path": "big"}), refusal: "over the limit"},
		{name: "AGENTS.md", args: ask, files: stage.Files{"AGENTS.md": comment}, sparse: map[string]int64{"AGENTS.md": endless}, refusal: "project_doc_max_bytes"},
		{
			name: "a skill", args: ask, call: scripted.Use("load_skill", map[string]any{"name": "a"}), refusal: "256 KiB",
			files: stage.Files{".agents/skills/a/SKILL.md": "---\nname: a\ndescription: b\n---\n" + strings.Repeat("x", 256*kiB)},
		},

		{name: "a model's event", args: ask, stream: after("data: ", repeated("x", endless)), refusal: "32 MiB"},
		{name: "a model's reply", args: ask, stream: repeated(fmt.Sprintf(delta, strings.Repeat("x", 64*kiB)), endless), refusal: "16 MiB"},
		{name: "a model's stream", args: ask, stream: repeated(": keep waiting\n", endless), refusal: "256 MiB"},
	}
}

func TestEachExcessIsRefusedByNameUnderCaps(t *testing.T) {
	for _, e := range excesses() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			set := e.setStage(t)
			cmd := exec.CommandContext(testrig.Context(t), "prlimit", caps...)
			cmd.Args = append(append(cmd.Args, testrig.Binary(t)), strings.Fields(e.args)...)
			cmd.Dir, cmd.Env, cmd.Stdin = set.Dir(envs.LocalID), set.Environ(), e.stdin
			said, _ := cmd.CombinedOutput()
			end := said[max(len(said)-2000, 0):]
			assert.Contains(t, []int{0, 1}, cmd.ProcessState.ExitCode(), "%v: %s", cmd.ProcessState, end)
			assert.False(t, bytes.Contains(said, []byte("goroutine ")), "the sidecar crashed: %s", end)
			assert.True(t, bytes.Contains(said, []byte(e.refusal)), "no %q in: %s", e.refusal, end)
		})
	}
}

func (e excess) setStage(t *testing.T) *stage.Stage {
	plan := stage.Plan{Home: e.home, Files: e.files, Config: "sandbox_mode = 'danger-full-access'\n"}
	if e.stream != nil {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.Copy(w, e.stream) // until the sidecar hangs up
		}))
		t.Cleanup(server.Close)
		plan.NoModel = true
		plan.Config += fmt.Sprintf("model = 'm'\nmodel_provider = 'p'\nmodel_providers.p = { base_url = %q, wire_api = 'responses' }\n", server.URL)
	}
	set := editortest.SetStage(t, plan)
	if e.call.Calls != nil {
		set.Model.Play(e.call)
	}
	set.Model.Otherwise(scripted.Say("done"))

	for name, size := range e.sparse {
		if _, written := e.files[name]; !written {
			testrig.WriteFile(t, set.Path(name), "")
		}
		require.NoError(t, os.Truncate(set.Path(name), size))
	}
	for _, name := range e.links {
		for _, path := range []string{set.Path(name), filepath.Join(set.Home, name)} {
			require.NoError(t, os.RemoveAll(path))
			require.NoError(t, os.Symlink("/dev/zero", path))
		}
	}
	return set
}

// repeated yields unit over and over, for size bytes in all.
func repeated(unit string, size int64) io.Reader {
	block := strings.Repeat(unit, miB/len(unit))
	blocks := make([]io.Reader, size/int64(len(block))+1)
	for i := range blocks {
		blocks[i] = strings.NewReader(block)
	}
	return io.LimitReader(io.MultiReader(blocks...), size)
}

func after(head string, rest ...io.Reader) io.Reader {
	return io.MultiReader(strings.NewReader(head), io.MultiReader(rest...))
}

func line(size int64) io.Reader { return after("", repeated("x", size), strings.NewReader("\n")) }

func nested(open, shut string, depth int) string {
	return strings.Repeat(open, depth) + strings.Repeat(shut, depth)
}
