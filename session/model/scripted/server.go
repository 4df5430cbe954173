// Package scripted is a model on loopback that plays a script. It speaks all
// three wire formats, records what it is asked, and refuses what a real
// provider would refuse.
package scripted

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// Name is the provider and the model that Config sets up. Any other model is served too.
const Name = "scripted"

// A Server answers each request with the next Reply of its script.
type Server struct {
	// URL is the base_url for every format.
	URL string

	http     *http.Server
	served   chan struct{}
	identity string

	mu       sync.Mutex
	script   []Reply
	rules    Rules
	fallback *Reply
	requests []Request
	arrived  chan struct{} // closed and replaced by each request
	refusals []error
	issued   map[string]bool // the seals of reasoning, and of calls that came with some
	conns    int
}

// A wireFormat is the server's side of one API.
type wireFormat interface {
	// parse fills in req from its Body, and applies the rules of this API alone.
	parse(req *Request, s *Server) error
	// stream writes all of a reply but its last event, which it returns.
	stream(out *eventWriter, reply Reply, seal string) (last func())
	complaint(code, message string) object
}

// Start serves a script until Close.
func Start(script ...Reply) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		URL: "http://" + listener.Addr().String() + "/v1", identity: rand.Text()[:8], script: script,
		served: make(chan struct{}), arrived: make(chan struct{}), issued: map[string]bool{},
	}
	routes := http.NewServeMux()
	routes.Handle("POST /v1/responses", s.handler(model.Responses, responses{}))
	routes.Handle("POST /v1/chat/completions", s.handler(model.Chat, chat{}))
	routes.Handle("POST /v1/messages", s.handler(model.Anthropic, anthropic{}))
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, object{"data": []object{{"id": Name}, {"id": Name + "-mini"}}})
	})
	s.http = &http.Server{Handler: routes, ConnState: s.countConnection}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(listener) // ends with Close
	}()
	return s, nil
}

// Close drops every connection.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.served
}

// Provider describes the server for one wire format.
func (s *Server) Provider(wireAPI string) model.Provider {
	return model.Provider{BaseURL: s.URL, WireAPI: cmp.Or(wireAPI, model.Responses)}
}

// Config returns the lines of config.toml that select the server, and that let a script meet the
// same questions on every machine. They open no table, so any other lines may follow them.
func (s *Server) Config(wireAPI string) string {
	return fmt.Sprintf("model = %[1]q\nmodel_provider = %[1]q\nmodel_providers.%[1]s.base_url = %[2]q\nmodel_providers.%[1]s.wire_api = %[3]q\n"+
		"accept_weaker_sandbox = ['seatbelt', 'bubblewrap', 'executor']\n",
		Name, s.URL, s.Provider(wireAPI).WireAPI)
}

// Play adds replies to the script.
func (s *Server) Play(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, replies...)
}

// Otherwise answers every request that finds the script empty, which is else refused.
func (s *Server) Otherwise(reply Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fallback = &reply
}

// Remaining counts the replies that have not been asked for.
func (s *Server) Remaining() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.script)
}

// Requests returns every request so far, the refused ones too.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Connections counts the connections that have been accepted.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conns
}

// Await waits for the nth request, counting from 1.
func (s *Server) Await(ctx context.Context, n int) (Request, error) {
	for {
		s.mu.Lock()
		requests, arrived := s.requests, s.arrived
		s.mu.Unlock()
		if len(requests) >= n {
			return requests[n-1], nil
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return Request{}, fmt.Errorf("the model has had %d requests, not %d: %w", len(requests), n, ctx.Err())
		}
	}
}

// Err says which requests were malformed or came after the end of the script.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.refusals...)
}

func (s *Server) countConnection(_ net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == http.StateNew {
		s.conns++
	}
}

func (s *Server) handler(wireAPI string, format wireFormat) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		req := Request{WireAPI: wireAPI, Header: r.Header, Body: body, rules: s.currentRules()}
		if err = format.parse(&req, s); err == nil {
			err = cmp.Or(req.check(), req.checkTools(), req.rules.check(&req))
		}
		reply, n := s.record(req, err)
		await(r.Context(), reply.Hold)
		for reply.Compute != nil {
			reply = reply.Compute(req)
			await(r.Context(), reply.Hold)
		}
		maps.Copy(w.Header(), reply.Header)
		if reply.Status != 0 {
			writeJSON(w, reply.Status, format.complaint(cmp.Or(reply.Code, "scripted_error"), cmp.Or(reply.Message, http.StatusText(reply.Status))))
			return
		}
		reply, seal := s.complete(reply, &req, n)
		play(r.Context(), w, format, reply, seal)
	}
}

// record returns the reply to a request, and the request's number.
func (s *Server) record(req Request, refusal error) (Reply, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, req)
	close(s.arrived)
	s.arrived = make(chan struct{})
	n := len(s.requests)
	switch {
	case refusal != nil:
	case len(s.script) > 0:
		reply := s.script[0]
		s.script = s.script[1:]
		return reply, n
	case s.fallback != nil:
		return *s.fallback, n
	default:
		refusal = errors.New("the script has no more replies")
	}
	s.refusals = append(s.refusals, fmt.Errorf("model request %d: %w", n, refusal))
	return Reply{Status: http.StatusBadRequest, Code: "invalid_request_error", Message: refusal.Error()}, n
}

// complete fills in a reply's defaults, and returns the seal of its reasoning.
func (s *Server) complete(reply Reply, req *Request, n int) (Reply, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reasoning := strings.Join(reply.Reasoning, "")
	seal := s.seal(req, reasoning)
	s.issued[seal] = true
	size := len(reasoning) + len(strings.Join(reply.Text, ""))
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		call := &reply.Calls[i]
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%s_%d_%d", s.identity, n, i+1))
		s.issued[s.seal(req, call.ID)] = reasoning != ""
		size += len(call.Arguments)
	}
	reply.Usage = cmp.Or(reply.Usage, thread.Usage{Input: len(req.Body) / 4, Output: size/4 + 1})
	return reply, seal + req.rules.binding(req)
}

// seal binds text to this server, and to the request's format, model and key.
func (s *Server) seal(req *Request, text string) string {
	bound := []string{s.identity, req.WireAPI, req.Model, req.Header.Get("Authorization"), req.Header.Get("X-Api-Key"), text}
	return fmt.Sprintf("sealed-%.12x", sha256.Sum256([]byte(strings.Join(bound, "\x00"))))
}

// wrote reports whether text is this server's reasoning, or the id of a call that came with some.
func (s *Server) wrote(req *Request, text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issued[s.seal(req, text)]
}

func play(ctx context.Context, w http.ResponseWriter, format wireFormat, reply Reply, seal string) {
	w.Header().Set("Content-Type", "text/event-stream")
	out := &eventWriter{Writer: bufio.NewWriterSize(w, 32<<10), sent: func() {}}
	if reply.Rate > 0 {
		due := time.Now()
		out.sent = func() {
			_ = out.Flush()
			_ = http.NewResponseController(w).Flush()
			due = due.Add(time.Second / time.Duration(reply.Rate))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
			}
		}
	}
	last := format.stream(out, reply, seal)
	if reply.Pause != nil || reply.Fault != "" {
		_ = out.Flush()
		_ = http.NewResponseController(w).Flush()
	}
	await(ctx, reply.Pause)
	switch reply.Fault {
	case Cut:
		panic(http.ErrAbortHandler)
	case Stall:
		<-ctx.Done()
	case Overload:
		out.send(format.complaint("overloaded_error", "Overloaded"))
	case EndEarly:
	default:
		last()
	}
	_ = out.Flush()
}

// await abandons the request if its client leaves first.
func await(ctx context.Context, gate <-chan struct{}) {
	if gate == nil {
		return
	}
	select {
	case <-gate:
	case <-ctx.Done():
		panic(http.ErrAbortHandler)
	}
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encode(body))
}

type eventWriter struct {
	*bufio.Writer
	sent func()
}

func (w *eventWriter) send(event object) {
	if name, ok := event["type"]; ok {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	fmt.Fprintf(w, "data: %s\n\n", encode(event))
	w.sent()
}
