package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// Options say how to play a scenario.
type Options struct {
	Program string           // the agent-sidecar binary
	Stderr  io.Writer        // gets the sidecar's, and where kept folders are
	Console *console.Console // shows the turns; it may be nil
	Keep    bool             // leave the scratch folders
}

func (o Options) strike(set *stage.Stage) error {
	if !o.Keep {
		return set.Close()
	}
	set.Stop()
	fmt.Fprintln(o.Stderr, "kept", set.Root)
	return nil
}

// A Report is how a scenario went.
type Report struct {
	Checks int
	Misses []Miss
}

// A Miss is an expectation that did not hold.
type Miss struct {
	Where            string // file, line and key
	Expected, Actual string
}

// Play plays the scenario's turns, up to the first with a miss. An error means that it could not be played.
func (s *Scenario) Play(ctx context.Context, options Options) (report Report, err error) {
	if err := s.playable(); err != nil {
		return report, err
	}
	plan := s.Plan
	plan.OwnTemp = true
	set, err := stage.New(ctx, options.Program, plan)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, options.strike(set)) }()

	p := &player{prompter: prompter{stage: set}, console: options.Console}
	if p.console == nil {
		p.console = console.New(io.Discard)
	}
	p.editor, err = client.Start(ctx, client.Options{
		Program: options.Program, Workspace: set.Dir(thread.LocalID), Env: set.Environ(), Stderr: options.Stderr,
		Notified: p.notified, Approve: p.approve,
	})
	if err != nil {
		return report, err
	}
	defer func() {
		if exit := p.editor.Close(); err == nil {
			err = exit
		}
	}()

	for i, turn := range s.Turns {
		played, err := p.playTurn(ctx, turn)
		if err != nil {
			return report, fmt.Errorf("turn %d: %w", i+1, err)
		}
		judge := judge{&report, s.file.At("turns").Item(i), set, p.editor}
		if judge.turn(turn, played); len(report.Misses) > 0 {
			break
		}
	}
	return report, nil
}

func (s *Scenario) playable() error {
	if len(s.Turns) == 0 {
		return s.file.At("turns").Errorf("a scenario needs at least one turn")
	}
	for i, turn := range s.Turns {
		if j := slices.IndexFunc(turn.Replies, func(r reply) bool { return r.Hold+r.Pause != "" }); j >= 0 {
			return s.file.At("turns").Item(i).At("replies").Item(j).Errorf("nothing could release this gate without --serve")
		}
	}
	return nil
}

// played is what happened in a turn.
type played struct {
	thread.Outcome
	items        []thread.Item
	asked        []thread.Approval
	firstRequest int // the index of its first model request
}

type player struct {
	prompter
	console  *console.Console
	editor   *client.Editor
	threadID string

	observing  sync.Mutex
	transcript thread.Transcript // guarded by observing
	current    played            // guarded by observing
	answers    []approval        // guarded by observing
}

func (p *player) playTurn(ctx context.Context, t turn) (played, error) {
	for name, text := range t.Buffers {
		if err := errors.Join(p.editor.Open(name), p.editor.Edit(name, text)); err != nil {
			return played{}, err
		}
	}
	settings, err := t.settings(p.stage.Expand)
	if err != nil {
		return played{}, err
	}
	p.observing.Lock()
	p.transcript = thread.Transcript{}
	p.current, p.answers = played{firstRequest: len(p.stage.Model.Requests())}, t.Approvals
	p.observing.Unlock()
	p.play(t.Replies)

	outcome := thread.Outcome{Status: thread.Completed}
	if t.Undo {
		p.console.Prompt("/undo")
		_, err = rpc.Call(ctx, p.editor.Conn(), wire.TurnUndo, wire.TurnUndoParams{ThreadID: p.threadID})
	} else {
		p.console.Prompt(t.Prompt)
		outcome, err = p.run(ctx, t.Prompt, settings)
	}
	if refusal, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		outcome, err = thread.Outcome{Status: refused, Error: refusal.Message}, nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	p.observing.Lock()
	defer p.observing.Unlock()
	result := p.current
	for _, turn := range p.transcript.Turns() {
		result.items = append(result.items, turn.Items...)
	}
	result.Outcome = outcome
	return result, err
}

func (p *player) run(ctx context.Context, prompt string, settings thread.Update) (thread.Outcome, error) {
	if p.threadID == "" {
		state, err := rpc.Call(ctx, p.editor.Conn(), wire.ThreadStart, wire.ThreadStartParams{})
		if err != nil {
			return thread.Outcome{}, err
		}
		p.threadID = state.ThreadID
	}
	return p.editor.RunTurn(ctx, wire.TurnStartParams{
		ThreadID: p.threadID, Input: []thread.Input{{Type: thread.TextInput, Text: prompt}}, Settings: settings,
	})
}

func (p *player) notified(method string, params []byte, event thread.Event) {
	p.console.Show(method, params, event)
	p.observing.Lock()
	defer p.observing.Unlock()
	_, _ = p.transcript.Apply(event) // a scenario judges results, not the order of events
}

// approve gives the scenario's next answer, provided that it was meant for this request.
func (p *player) approve(_ context.Context, request thread.Approval) thread.Answer {
	p.observing.Lock()
	defer p.observing.Unlock()
	answer := thread.Answer{Decision: thread.Decline}
	if n := len(p.current.asked); n < len(p.answers) && p.answers[n].fits(request) {
		answer = thread.Answer{Decision: p.answers[n].Decision, Feedback: p.answers[n].Feedback}
	}
	p.current.asked = append(p.current.asked, request)
	p.console.Decided(request, "The scenario answers: "+string(answer.Decision))
	return answer
}
