package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

type object = map[string]any

// A clockedModel serves replies that were rendered beforehand and reads nothing
// of a request, so that all the time between two requests is the agent's.
type clockedModel struct {
	*httptest.Server

	mu       sync.Mutex // guards the rest
	script   [][]byte
	steps    []step // all that the script had
	arrivals []time.Time
	last     bytes.Buffer // the latest request
	rendered int
}

// A step is an item of the Responses API and the deltas that lead up to it.
type step struct {
	item   object
	deltas []string
	before func() // if set, runs when the step is asked for, before the clock is read
}

func say(deltas ...string) step {
	content := []object{{"type": "output_text", "text": strings.Join(deltas, "")}}
	return step{item: object{"type": "message", "role": "assistant", "content": content}, deltas: deltas}
}

func call(name string, arguments object) step {
	return step{item: object{"type": "function_call", "name": name, "arguments": string(encode(arguments))}}
}

func shell(cmd string) step { return call("exec_command", object{"cmd": cmd}) }

func patch(from, to int) step {
	input := fmt.Sprintf("*** Begin Patch\n*** Update File: a.txt\n@@\n-v%d\n+v%d\n*** End Patch\n", from, to)
	return step{item: object{"type": "custom_tool_call", "name": "apply_patch", "input": input}}
}

func encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true))
	must(err)
	return data
}

func startModel() *clockedModel {
	m := new(clockedModel)
	m.Server = httptest.NewServer(m)
	return m
}

// play replaces the script.
func (m *clockedModel) play(steps []step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.script, m.steps, m.arrivals = nil, steps, nil
	for _, s := range steps {
		m.rendered++
		m.script = append(m.script, s.render(fmt.Sprint("n", m.rendered)))
	}
}

func (s step) render(id string) []byte {
	var stream []byte
	event := func(kind string, data object) {
		data["type"] = "response." + kind
		stream = fmt.Appendf(stream, "event: response.%s\ndata: %s\n\n", kind, encode(data))
	}
	s.item["id"] = id
	event("created", object{"response": object{"id": id}})
	if s.deltas == nil {
		s.item["call_id"] = id
	} else {
		event("output_item.added", object{"output_index": 0, "item": object{"id": id, "type": "message", "role": "assistant", "content": []object{}}})
	}
	for _, delta := range s.deltas {
		event("output_text.delta", object{"item_id": id, "output_index": 0, "content_index": 0, "delta": delta})
	}
	event("output_item.done", object{"output_index": 0, "item": s.item})
	usage := object{"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
	event("completed", object{"response": object{"id": id, "status": "completed", "output": []object{s.item}, "usage": usage}})
	return stream
}

func (m *clockedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Method != http.MethodPost || len(m.script) == 0 {
		http.NotFound(w, r)
		return
	}
	m.last.Reset()
	_, _ = m.last.ReadFrom(r.Body)
	if before := m.steps[len(m.arrivals)].before; before != nil {
		before()
	}
	reply := m.script[0]
	m.script, m.arrivals = m.script[1:], append(m.arrivals, time.Now())
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
	_, _ = w.Write(reply)
}

// record returns when each request since play came, and the text of the last.
func (m *clockedModel) record() ([]time.Time, string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.arrivals, m.last.String()
}
