package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

// Serve sets a scenario's stage for some other editor, says on out where it
// is, and obeys the requests on in until that or ctx ends.
func (s *Scenario) Serve(ctx context.Context, options Options, in io.ReadCloser, out io.WriteCloser) (err error) {
	set, err := stage.New(ctx, options.Program, s.Plan)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, options.strike(set)) }()
	server := &server{prompter: prompter{stage: set}, scenario: s, failed: map[*reply]int{}}
	set.Model.Otherwise(scripted.Reply{Compute: server.choose})

	places, err := json.Marshal(map[string]any{
		"home": set.Home, "workspace": set.Dir(thread.LocalID), "modelUrl": set.Model.URL,
		"environments": set.Dirs(), "env": set.Variables(),
	}, json.Deterministic(true))
	if err != nil {
		return err
	}
	transport := rpc.Lines(in, out)
	if err := transport.WriteMessages(places); err != nil {
		return err
	}
	conn := rpc.NewConn(transport, rpc.Options{Dialect: rpc.ExecServer})
	conn.Start(server.routes())
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return conn.Wait()
}

type server struct {
	prompter
	scenario *Scenario

	choosing sync.Mutex
	failed   map[*reply]int // how many attempts at the step that starts with this reply have failed
}

// choose finds a request's reply. The conversation shows which step is due, so only retries need counting.
func (s *server) choose(request scripted.Request) scripted.Reply {
	attempts := s.scenario.step(request.History)
	if len(attempts) == 0 {
		if s.scenario.Otherwise != nil {
			return s.script(*s.scenario.Otherwise)
		}
		return scripted.Reply{Status: http.StatusBadRequest, Message: "the scenario has no reply left for this prompt"}
	}
	s.choosing.Lock()
	defer s.choosing.Unlock()
	n := s.failed[&attempts[0]]
	s.failed[&attempts[0]] = (n + 1) % len(attempts)
	return s.script(attempts[n])
}

// step returns the replies for the step that follows a history: those that fail, and the one that does not.
func (s *Scenario) step(history []model.Entry) []reply {
	fromModel := func(e model.Entry) bool {
		return e.Kind == model.Assistant || e.Kind == model.Reasoning || e.Kind == model.Call
	}
	taken := 0
	for i, entry := range slices.Backward(history) {
		if fromModel(entry) && (i == 0 || !fromModel(history[i-1])) {
			taken++
		}
		if replies, ok := s.repliesTo(entry); ok {
			for range taken {
				replies = replies[stepLength(replies):]
			}
			return replies[:stepLength(replies)]
		}
	}
	return nil
}

func stepLength(replies []reply) int {
	if i := slices.IndexFunc(replies, func(r reply) bool { return !r.fails() }); i >= 0 {
		return i + 1
	}
	return len(replies)
}

func (s *Scenario) repliesTo(entry model.Entry) (replies []reply, found bool) {
	text := entry.Text
	for _, end := range []string{"</environment_context>", "</editor_open_files>", "</editor_active_file>"} {
		if _, after, ok := strings.Cut(text, end); ok { // the sidecar's words, not the user's
			text = after
		}
	}
	longest := 0
	for _, turn := range s.Turns {
		if entry.Kind == model.User && len(turn.Prompt) > longest && strings.Contains(text, turn.Prompt) {
			replies, longest = turn.Replies, len(turn.Prompt)
		}
	}
	return replies, longest > 0
}

type (
	releaseParams struct {
		Gate string `json:"gate"`
	}
	playParams struct {
		Replies jsontext.Value `json:"replies"`
	}
	remoteParams struct {
		Kill          bool   `json:"kill"`
		EnvironmentID string `json:"environmentId"`
	}
	requestsParams struct {
		AtLeast int `json:"atLeast"`
		From    int `json:"from"`
	}
	requestsResult struct {
		Requests []seenRequest `json:"requests"`
	}
	seenRequest struct {
		Model   string         `json:"model"`
		Effort  string         `json:"effort"`
		Text    string         `json:"text"`
		Tools   []string       `json:"tools"`
		Results []string       `json:"results"`
		Body    jsontext.Value `json:"body"`
	}
)

func (s *server) routes() *rpc.Routes {
	var routes rpc.Routes
	rpc.Handle(&routes, "release", s.release)
	rpc.Handle(&routes, "play", s.queue)
	rpc.HandleAsync(&routes, "requests", s.requests)
	rpc.Handle(&routes, "stop", func(_ context.Context, p remoteParams) (wire.Empty, error) {
		if p.Kill {
			return wire.Empty{}, s.stage.StopRemote(p.EnvironmentID, syscall.SIGKILL)
		}
		return wire.Empty{}, s.stage.StopRemote(p.EnvironmentID, syscall.SIGTERM)
	})
	rpc.Handle(&routes, "start", func(ctx context.Context, p remoteParams) (wire.Empty, error) {
		return wire.Empty{}, s.stage.StartRemote(ctx, p.EnvironmentID)
	})
	return &routes
}

func (s *server) release(_ context.Context, p releaseParams) (wire.Empty, error) {
	select {
	case s.gate(p.Gate) <- struct{}{}:
		return wire.Empty{}, nil
	default:
		return wire.Empty{}, jsonrpc2.Errorf(jsonrpc2.InvalidParams, "release needs a gate, with under %d releases unused", maxReleases)
	}
}

func (s *server) queue(_ context.Context, p playParams) (wire.Empty, error) {
	var replies []reply
	err := json.Unmarshal(p.Replies, &replies, json.RejectUnknownMembers(true))
	for _, reply := range replies {
		err = errors.Join(err, reply.validate())
	}
	if err != nil {
		return wire.Empty{}, jsonrpc2.Errorf(jsonrpc2.InvalidParams, "replies: %v", err)
	}
	s.play(replies)
	return wire.Empty{}, nil
}

func (s *server) requests(ctx context.Context, p requestsParams) (result requestsResult, err error) {
	if p.AtLeast > 0 {
		if _, err := s.stage.Model.Await(ctx, p.AtLeast); err != nil {
			return result, fmt.Errorf("waiting for request %d: %w", p.AtLeast, err)
		}
	}
	for i, r := range s.stage.Model.Requests() {
		if i >= p.From {
			result.Requests = append(result.Requests, seenRequest{r.Model, r.Effort, r.Text(), r.ToolNames(), r.Results(), r.Body})
		}
	}
	return result, nil
}
