package session

import (
	"context"
	"errors"
	"fmt"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/tool"
	"agent-sidecar/session/window"
)

const (
	// minSpare is the fewest tokens, beside instructions and tools, in which a compacted thread can go on.
	minSpare = 1024
	// minResult is the bytes that a result may take however full the window is.
	minResult = 512
	// minSuspect is the smallest conversation, in bytes, whose length is suspected when a request is refused.
	minSuspect = 16 << 10
)

// A shownWindow is the window that clients are told of, while the thread keeps that model.
type shownWindow struct {
	provider, model string
	tokens          int
}

// contextWindowLocked returns the window of the next turn's model.
func (s *Session) contextWindowLocked() int {
	if w := s.shownWindow; w.provider == s.current.Settings.Provider && w.model == s.current.Settings.Model {
		return w.tokens
	}
	return s.current.Catalog.Info(s.current.Settings.Model).ContextWindow
}

// window returns the model's window as it is known by now, and tells the user of a change.
func (t *turnContext) window() window.Window {
	s := t.session
	t.usesWindow.Do(func() { s.window.Use(t.client, t.modelInfo.Name, window.Declared(t.Catalog, t.modelInfo.Name)) })
	w := s.window.Window()
	s.mu.Lock()
	before := s.contextWindowLocked()
	s.shownWindow = shownWindow{t.Settings.Provider, t.Settings.Model, w.Tokens}
	changed := before != s.contextWindowLocked()
	s.mu.Unlock()
	if changed {
		s.announce()
	}
	return w
}

// limits returns the model's facts with its real window.
func (t *turnContext) limits() thread.ModelInfo {
	info := t.modelInfo
	info.ContextWindow = t.window().Tokens
	return info
}

// overhead is the tokens that a step's request takes beside its history.
func (st *stepContext) overhead() int {
	request := model.Request{Instructions: systemPrompt, OutputSchema: st.turn.Settings.OutputSchema}
	for _, t := range st.tools {
		request.Tools = append(request.Tools, t.Tool)
	}
	return request.Overhead()
}

// fixed is the tokens that no compaction can free.
func (st *stepContext) fixed() int { return st.overhead() + st.turn.session.history.BriefingTokens() }

// spare is the tokens that the window leaves for the conversation.
func (st *stepContext) spare() int { return st.turn.window().Tokens - st.fixed() }

// tooSmall is the end of a turn that no compaction could save.
func (st *stepContext) tooSmall() error {
	w := st.turn.window()
	st.turn.session.window.Forget()
	return fmt.Errorf("the model has too little context: its window is %v, and the instructions and tools alone take about %d. To go on, %s",
		w, st.fixed(), w.Fix())
}

// warnOfWindow tells the user, once, of a window that they would not expect.
func (st *stepContext) warnOfWindow() {
	if w := st.turn.window(); w.Tokens < window.Workable || w.Source == window.Observed && w.Tokens < st.turn.modelInfo.ContextWindow/2 {
		st.turn.session.warn(fmt.Sprintf("The model's context window is only %v. For longer tasks, %s.", w, w.Fix()))
	}
}

// resultRoom is the most bytes that each of a reply's calls may return. It allows a token for
// each byte, as digits can take, because a server may drop the user's task to make room for more.
func (st *stepContext) resultRoom(calls int) int {
	free := st.turn.window().Tokens - st.turn.session.history.Tokens(st.overhead())
	// A history that is nearly full is about to be compacted, and a result should not be a scrap for that.
	free = max(free, st.spare()/3)
	// Calls side by side seldom all use their share.
	return max(min(free, 2*free/calls, tool.MaxOutput), minResult)
}

// stream makes a request. Its error matches model.ErrContextFull if the request did not fit, however the server showed that.
func (t *turnContext) stream(ctx context.Context, request model.Request, observe func(model.Event)) (model.Response, error) {
	tracker := t.session.window
	t.window()
	reply, err := t.client.Stream(ctx, request, observe)
	if model.MayBeOverflow(err) && t.takesShort(ctx, request) {
		// The refusal may have been a passing fault, and asking again costs less than a compaction.
		if reply, err = t.client.Stream(ctx, request, observe); model.MayBeOverflow(err) {
			return reply, fmt.Errorf("%w, it seems: %w", model.ErrContextFull, err)
		}
	}
	switch {
	case err == nil:
		repeat := func() (int, error) {
			again, err := t.trial(ctx, request)
			return again.Usage.Input, err
		}
		if err := tracker.Check(ctx, &request, reply, repeat); err != nil {
			return model.Response{Usage: reply.Usage}, err
		}
	case errors.Is(err, model.ErrContextFull):
		tracker.Refused(ctx, &request)
	}
	return reply, err
}

// takesShort reports whether the server takes a refused request without its long conversation.
// That shows an overflow whatever the words of the refusal, and without the loss that a compaction is.
func (t *turnContext) takesShort(ctx context.Context, request model.Request) bool {
	if model.Size(t.session.history.Conversation()) < minSuspect || model.Size(request.History) < minSuspect {
		return false
	}
	request.History, request.Memo = []*model.Entry{{Kind: model.User, Text: "This is a test of the connection. Answer with one word."}}, nil
	_, err := t.trial(ctx, request)
	return err == nil
}

// trial makes a request whose reply is neither shown nor kept. Its tokens count towards the turn's.
func (t *turnContext) trial(ctx context.Context, request model.Request) (model.Response, error) {
	reply, err := t.client.Stream(ctx, request, func(model.Event) {})
	t.account(0, reply.Usage) // its time is part of the request that led to it
	return reply, err
}
