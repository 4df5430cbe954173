package execserver

import (
	"context"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/rpc"
)

const (
	maxStanding   = 16
	recheckPeriod = time.Second
	// standingTime ends the checks for a client that has gone idle.
	standingTime = time.Minute
)

// standingQuestions are those whose answers a client keeps using. It is told
// once that any of them is outdated, and then all are forgotten.
type standingQuestions struct {
	ctx  context.Context // the connection's
	peer *rpc.Conn

	mu        sync.Mutex                  // guards the rest, and is held while the client is told
	questions map[uint64]standingQuestion // by the digest of their params
	until     time.Time
	timer     *time.Timer
}

type standingQuestion struct {
	answer uint64 // its digest
	ask    func() any
}

// keep has ask tried again from now on, to see whether it still gives answer.
func (s *standingQuestions) keep(params, answer any, ask func() any) {
	key, question := digest(params), standingQuestion{digest(answer), ask}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, known := s.questions[key]; known && earlier.answer != question.answer || !known && len(s.questions) == maxStanding {
		s.outdateLocked()
	}
	if s.questions == nil {
		s.questions, s.until = map[uint64]standingQuestion{}, time.Now().Add(standingTime)
		s.timer = time.AfterFunc(recheckPeriod, s.recheck)
	}
	s.questions[key] = question
}

// recheck comes before the news that some work is done, so that the client hears first what that has outdated.
func (s *standingQuestions) recheck() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.questions == nil || s.ctx.Err() != nil {
		return
	}
	for _, question := range s.questions {
		if time.Now().After(s.until) || digest(question.ask()) != question.answer {
			s.outdateLocked()
			return
		}
	}
	s.timer.Reset(recheckPeriod)
}

func (s *standingQuestions) outdateLocked() {
	s.questions = nil
	s.timer.Stop()
	_ = s.peer.Notify(s.ctx, execproto.SessionOutdated, execproto.Empty{}) // a broken link tells the client as much
}

func digest(value any) uint64 {
	hash := xxhash.New()
	_ = json.MarshalWrite(hash, value, jsontext.AllowInvalidUTF8(true)) // these are the protocol's own types
	return hash.Sum64()
}
