package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/session/model/scripted"
)

const maxRepeat = 1_000_000

// A reply is what the model answers to one request, as a scenario or the play method spells it.
type reply struct {
	Say    string `toml:"say"    json:"say"`
	Think  string `toml:"think"  json:"think"`
	Repeat int    `toml:"repeat" json:"repeat"`
	Rate   int    `toml:"rate"   json:"rate"`

	Tool         string         `toml:"tool"          json:"tool"`
	Arguments    map[string]any `toml:"arguments"     json:"arguments"`
	RawArguments string         `toml:"raw_arguments" json:"raw_arguments"`
	Calls        []call         `toml:"calls"         json:"calls"`

	Status int    `toml:"status" json:"status"`
	Error  string `toml:"error"  json:"error"`
	Cut    bool   `toml:"cut"    json:"cut"`
	Hold   string `toml:"hold"   json:"hold"`
	Pause  string `toml:"pause"  json:"pause"`
}

type call struct {
	Tool         string         `toml:"tool"          json:"tool"`
	Arguments    map[string]any `toml:"arguments"     json:"arguments"`
	RawArguments string         `toml:"raw_arguments" json:"raw_arguments"`
}

func (r reply) calls() []call {
	if r.Tool == "" && r.Arguments == nil && r.RawArguments == "" {
		return r.Calls
	}
	return append([]call{{r.Tool, r.Arguments, r.RawArguments}}, r.Calls...)
}

// fails reports whether the same request may come again.
func (r reply) fails() bool { return r.Status != 0 || r.Cut }

func (r reply) validate() error {
	switch {
	case r.Repeat < 0 || r.Repeat > maxRepeat || r.Repeat*len(r.Say) > rpc.MaxMessageSize:
		return fmt.Errorf("repeat must be from 1 to %d, and give at most 64 MiB of text", maxRepeat)
	case r.Status != 0 && (r.Status < 400 || r.Status > 599):
		return errors.New("status must be an HTTP error, from 400 to 599")
	case r.Status == 0 && r.Error != "":
		return errors.New("an error needs a status")
	}
	for _, call := range r.calls() {
		if call.Tool == "" || call.Arguments != nil && call.RawArguments != "" {
			return errors.New("a call needs a tool, and takes either arguments or raw_arguments")
		}
		if _, err := json.Marshal(call.Arguments); err != nil {
			return err
		}
	}
	return nil
}

// A prompter turns a scenario's replies into the scripted model's.
type prompter struct {
	stage *stage.Stage

	mu    sync.Mutex
	gates map[string]chan struct{} // each holds a token per release; guarded by mu
}

// maxReleases is how many releases a gate remembers before a reply reaches it.
const maxReleases = 1024

func (p *prompter) gate(name string) chan struct{} {
	if name == "" {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gates == nil {
		p.gates = map[string]chan struct{}{}
	}
	if p.gates[name] == nil {
		p.gates[name] = make(chan struct{}, maxReleases)
	}
	return p.gates[name]
}

func (p *prompter) play(replies []reply) {
	for _, r := range replies {
		p.stage.Model.Play(p.script(r))
	}
}

func (p *prompter) script(r reply) scripted.Reply {
	return scripted.Reply{Hold: p.gate(r.Hold), Compute: func(request scripted.Request) scripted.Reply {
		if r.Status != 0 {
			failure := scripted.Fail(r.Status)
			failure.Message = cmp.Or(r.Error, failure.Message)
			return failure
		}
		answer := scripted.Reply{Reasoning: words(r.Think), Text: r.deltas(), Pause: p.gate(r.Pause), Rate: r.Rate}
		if r.Cut {
			answer.Fault = scripted.Cut
		}
		for _, call := range r.calls() {
			answer.Calls = append(answer.Calls, p.call(call, request))
		}
		return answer
	}}
}

func (p *prompter) call(c call, request scripted.Request) scripted.Call {
	if c.RawArguments != "" {
		return scripted.Call{Name: c.Tool, Arguments: p.stage.Expand(c.RawArguments)}
	}
	return scripted.NewCall(c.Tool, mapStrings(c.Arguments, func(text string) any {
		if text == "{{session}}" {
			return latestSession(request)
		}
		return p.stage.Expand(text)
	}))
}

func latestSession(request scripted.Request) (id int) {
	for _, result := range slices.Backward(request.Results()) {
		if _, rest, ok := strings.Cut(result, "Process running with session ID "); ok {
			_, _ = fmt.Sscan(rest, &id)
			break
		}
	}
	return id
}

func (r reply) deltas() []string {
	if r.Repeat == 0 {
		return words(r.Say)
	}
	deltas := make([]string, r.Repeat)
	for n := range deltas {
		deltas[n] = strings.ReplaceAll(r.Say, "{{n}}", strconv.Itoa(n))
	}
	return deltas
}

func words(text string) []string {
	return slices.DeleteFunc(strings.SplitAfter(text, " "), func(word string) bool { return word == "" })
}
