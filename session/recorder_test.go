package session

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
)

func TestEachSecondOfATurnIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := recorder{began: time.Now()}
		r.retried(time.Second)
		time.Sleep(3 * time.Second)
		r.requested(3*time.Second, thread.Usage{})

		first := r.asking()
		time.Sleep(time.Second)
		second := r.asking()
		time.Sleep(2 * time.Second)
		first()
		time.Sleep(time.Second)
		second()
		time.Sleep(5 * time.Second)
		r.ranTools(9 * time.Second)
		r.ended(thread.Completed, nil)
		time.Sleep(time.Hour)

		want := thread.Timing{TotalMs: 12_000, ModelMs: 2000, RetryMs: 1000, WaitingMs: 4000, ToolsMs: 5000, Steps: 1, Retries: 1}
		assert.Equal(t, want, r.outcome().Timing)
	})
}

func TestATurnsTraceIDIsInItsLogAndItsRequests(t *testing.T) {
	r := newRig(t, unconfined, nil)
	log, err := os.Create(r.path("log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	r.host.log = slog.New(slog.NewTextHandler(log, nil))

	for _, name := range []string{"first", "second"} {
		id := r.prompt(name, shell("", "true"), done())
		last := r.complete(id)
		report, err := r.host.Report(r.session.id, id)
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(last.Header), report.TraceID)

		var traced []string
		for line := range strings.Lines(r.read("log")) {
			if strings.Contains(line, "trace="+report.TraceID) {
				traced = append(traced, line)
			}
		}
		require.NotEmpty(t, traced)
		assert.Regexp(t, `msg="turn started".* turn=`+id+`.* approvalPolicy=never`, traced[0])
		assert.Regexp(t, `msg="turn ended".* turn=`+id+`.* timing=`, traced[len(traced)-1])
	}
}
