package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/rpc"
)

// An agent is a contender with one open conversation.
type agent struct {
	*child
	model       *clockedModel
	work        string
	initialized time.Time
	prompt      func() // returns when the turn has ended

	mu     sync.Mutex // guards the rest
	text   strings.Builder
	textAt time.Time
}

// agentSetup varies what an agent is started with.
type agentSetup struct {
	sandboxed    bool
	environments string // environments.toml
	work         string // the project; by default an empty folder
}

const agentConfig = `
model = "gpt-5.5" # a name for which Codex offers its shell and patch tools
model_provider = "bench"
approval_policy = "never"
model_providers.bench = { name = "bench", base_url = "%s/v1", wire_api = "responses" }
sandbox_mode = %q
`

const codexOffline = `
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, remote_plugin = false, apps = false, api_key_model_discovery = false }
`

func (c *contender) startAgent(setup agentSetup) *agent {
	a := &agent{model: startModel(), work: cmp.Or(setup.work, c.freshDir("work"))}
	mode := "danger-full-access"
	if setup.sandboxed {
		mode = "workspace-write"
	}
	config := fmt.Sprintf(agentConfig, a.model.URL, mode)
	if c.isCodex {
		config += codexOffline
	}
	must(os.WriteFile(filepath.Join(c.home(), "config.toml"), []byte(config), 0o600))
	must(os.WriteFile(filepath.Join(c.home(), "environments.toml"), []byte(setup.environments), 0o600))
	if c.isCodex {
		a.openCodex(c)
	} else {
		a.openSidecar(c)
	}
	return a
}

func (a *agent) openSidecar(c *contender) {
	a.child = spawn(a.work, c.home(), func(_ string, params []byte) {
		var p struct {
			Update struct {
				Kind    string `json:"sessionUpdate"`
				Content any    `json:"content"`
			} `json:"update"`
		}
		if rpc.Decode(params, &p) == nil && p.Update.Kind == "agent_message_chunk" {
			a.heard(fmt.Sprint(p.Update.Content.(object)["text"]))
		}
	}, c.binary, "acp")
	a.call("initialize", object{"protocolVersion": 1, "clientCapabilities": object{}}, nil)
	a.initialized = time.Now()

	var session object
	a.call("session/new", object{"cwd": a.work, "mcpServers": []object{}}, &session)
	a.prompt = func() {
		a.call("session/prompt", object{"sessionId": session["sessionId"], "prompt": []object{{"type": "text", "text": "go"}}}, nil)
	}
}

func (a *agent) openCodex(c *contender) {
	ended := make(chan struct{}, 1)
	a.child = spawn(a.work, c.home(), func(method string, params []byte) {
		var p struct {
			Delta string `json:"delta"`
		}
		if method == "turn/completed" {
			ended <- struct{}{}
		} else if method == "item/agentMessage/delta" && rpc.Decode(params, &p) == nil {
			a.heard(p.Delta)
		}
	}, c.binary, "app-server")
	a.call("initialize", object{"clientInfo": object{"name": "bench", "version": "1"}}, nil)
	a.initialized = time.Now()
	a.notify("initialized")

	var started struct {
		Thread object `json:"thread"`
	}
	a.call("thread/start", object{"cwd": a.work}, &started)
	a.prompt = func() {
		a.call("turn/start", object{"threadId": started.Thread["id"], "input": []object{{"type": "text", "text": "go"}}}, nil)
		receive(a.child, ended)
	}
}

func (a *agent) heard(text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.text.WriteString(text)
	a.textAt = time.Now()
}

func (a *agent) close() {
	a.stop()
	a.model.Close()
}

// A timeline is when things happened in one turn.
type timeline struct {
	prompted, lastText time.Time
	requests           []time.Time
}

// steps returns the milliseconds from each reply of the model's to the next request.
func (t timeline) steps() []float64 {
	var steps []float64
	for i, next := range t.requests[1:] {
		steps = append(steps, ms(t.requests[i], next))
	}
	return steps
}

// turn plays calls and then a message, and checks that the agent did the work:
// the message came through whole, and the history has gained want at least once for each call.
func (a *agent) turn(want string, message step, calls ...step) timeline {
	_, before := a.model.record()
	a.model.play(append(calls, message))
	a.mu.Lock()
	a.text.Reset()
	a.mu.Unlock()
	t := timeline{prompted: time.Now()}
	a.prompt()

	var last string
	t.requests, last = a.model.record()
	a.mu.Lock()
	defer a.mu.Unlock()
	t.lastText = a.textAt
	check(len(t.requests) == len(calls)+1, "it made %d model requests, not %d", len(t.requests), len(calls)+1)
	check(a.text.String() == strings.Join(message.deltas, ""), "the message did not come through whole: %.200q", a.text.String())
	check(strings.Count(last, want)-strings.Count(before, want) >= len(calls), "the tool results lack %q: …%s", want, last[max(len(last)-500, 0):])
	return t
}

const succeeded = "exited with code 0"

func (a *agent) run(want string, calls ...step) timeline { return a.turn(want, say("done"), calls...) }
