package window

import (
	"cmp"
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

type server struct {
	report         model.WindowReport
	hosted, silent bool
	asked          int
}

func (s *server) Origin(name string) string { return name }
func (s *server) Hosted() bool              { return s.hosted }
func (s *server) AskWindow(ctx context.Context, _ string) (model.WindowReport, error) {
	if s.asked++; s.silent {
		<-ctx.Done()
	}
	return s.report, ctx.Err()
}

var assumed = Window{Tokens: 128_000, Source: Assumed}

func track(t *testing.T, cache Cache, s *server) *Tracker {
	tracker := NewTracker(t.Context(), cache)
	tracker.Use(s, "m", assumed)
	return tracker
}

func TestTheUserMayChooseAnyWindowThatTheServerCanServe(t *testing.T) {
	configured := Window{Tokens: 32_000, Source: Configured}
	assert.Equal(t, "4096 tokens (from Ollama)", configured.With(model.WindowReport{Tokens: 4096, Server: model.Ollama}).String())
	assert.Equal(t, 32_000, configured.With(model.WindowReport{Tokens: 64_000, Server: model.Ollama}).Tokens)
	assert.Equal(t, 32_000, configured.With(model.WindowReport{Tokens: 16_000}).Tokens)
	assert.Contains(t, assumed.With(model.WindowReport{Server: model.Ollama}).Fix(), "OLLAMA_CONTEXT_LENGTH=32768")
	assert.Equal(t, 500_000, assumed.With(model.WindowReport{Tokens: 500_000}).Tokens)
}

func TestAListedWindowIsCachedForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, s := NewCache(t.TempDir()), &server{report: model.WindowReport{Tokens: 50_000}}
		track(t, cache, s).Confirm(t.Context())
		assert.Equal(t, 50_000, track(t, cache, s).Window().Tokens)
		synctest.Wait()
		assert.Equal(t, 1, s.asked)

		time.Sleep(cacheLife)
		track(t, cache, s).Confirm(t.Context())
		assert.Equal(t, 2, s.asked)

		for _, text := range []string{`{"format":2,"report":{"tokens":7}}`, `{"format":1,"rep`} {
			require.NoError(t, os.WriteFile(cache.file("m"), []byte(text), 0o600))
			assert.Equal(t, assumed, track(t, cache, &server{silent: true}).Window())
		}
	})
}

func TestASilentServerDelaysNoStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, s := range []*server{{silent: true, hosted: true}, {silent: true}} {
			tracker := track(t, NewCache(t.TempDir()), s)
			if !s.hosted {
				time.Sleep(headStart) // the model's reply
			}
			replied := time.Now()
			require.NoError(t, tracker.Check(t.Context(), &model.Request{}, model.Response{}, nil))
			assert.Zero(t, time.Since(replied))
		}
	})
}

func TestACountThatFallsShortIsNoticed(t *testing.T) {
	prose := func(tokens int) *model.Entry {
		return &model.Entry{Kind: model.Result, Text: strings.Repeat("the cat ", tokens/2)}
	}
	for name, tc := range map[string]struct {
		server         server
		first          model.Kind
		state          int // bytes of the first entry's Opaque
		added          *model.Entry
		counted, again int
		cut            bool
	}{
		"all was counted":               {added: prose(2000), counted: 8000},
		"the count stands still":        {added: prose(2000), counted: 6000, cut: true},
		"the start was dropped":         {added: prose(2000), counted: 4000, cut: true},
		"no count":                      {added: prose(2000)},
		"only the uncached was counted": {added: prose(2000), counted: 2050, again: 1},
		"cut to about what was added":   {added: prose(6000), counted: 5900, cut: true},
		"a ruler costs few tokens":      {added: &model.Entry{Text: strings.Repeat("=", 8000)}, counted: 6100},
		"old reasoning was left out":    {first: model.Reasoning, added: prose(100), counted: 3100},
		"a call's thought was left out": {first: model.Call, state: 2000, added: prose(100), counted: 5500},
		"far within a listed window":    {server: server{report: model.WindowReport{Tokens: 99_000}}, added: prose(2000), counted: 4000},
	} {
		t.Run(name, func(t *testing.T) {
			tracker := track(t, NewCache(t.TempDir()), &tc.server)
			tracker.Confirm(t.Context())
			req := &model.Request{History: []*model.Entry{{Kind: tc.first, Text: prose(3000).Text, Opaque: make([]byte, tc.state)}, prose(3000)}}
			require.NoError(t, tracker.Check(t.Context(), req, model.Response{Usage: thread.Usage{Input: 6000}}, nil))
			req.History = append(req.History, tc.added)
			err := tracker.Check(t.Context(), req, model.Response{Usage: thread.Usage{Input: tc.counted}},
				func() (int, error) { return cmp.Or(tc.again, tc.counted), nil })
			if !tc.cut {
				assert.NoError(t, err)
				return
			}
			assert.ErrorIs(t, err, model.ErrContextFull)
			assert.Equal(t, Observed, tracker.Window().Source)
			assert.Less(t, tracker.Window().Tokens, model.EstimateTokens(req.History))
		})
	}
}

func TestACountThatReturnsToAKnownCutIsACut(t *testing.T) {
	tracker := track(t, NewCache(t.TempDir()), new(server))
	check := func(text string, counted int) error {
		req := &model.Request{History: []*model.Entry{{Text: text}}}
		return tracker.Check(t.Context(), req, model.Response{Usage: thread.Usage{Input: counted}}, func() (int, error) { return counted, nil })
	}
	require.ErrorIs(t, check(strings.Repeat("a word ", 9000), 8000), model.ErrContextFull)
	digits := strings.Repeat("1", 9000) // far more tokens than its bytes suggest
	assert.NoError(t, check(digits, 7999))
	assert.ErrorIs(t, check(digits, 8000), model.ErrContextFull)
}
