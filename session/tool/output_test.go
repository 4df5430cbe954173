package tool

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/secret"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/terminal"
)

// A replayed process gives the events of one whose link was down for longer than a test can wait.
type replayed struct {
	envs.Process
	events []machine.Event
}

func (p *replayed) Next(context.Context) (event machine.Event, _ error) {
	if len(p.events) == 0 {
		return event, io.EOF
	}
	event, p.events = p.events[0], p.events[1:]
	return event, nil
}

func (*replayed) Terminate(context.Context) error { return nil }

func TestTheModelHearsOfAGapInTheMiddleOfLongOutput(t *testing.T) {
	flood := machine.Event{Data: []byte(strings.Repeat("line\n", 100_000))}
	table := terminal.NewTable("", feed.New(nil), secret.NewMasker(func() []byte { return nil }))
	defer table.Close()
	started, err := table.Start(terminal.Launch{
		Spawn: func() (envs.Process, error) {
			return &replayed{events: []machine.Event{flood, {Dropped: true}, flood, {Exit: &machine.Exit{}}}}, nil
		},
		Started: func(*terminal.Terminal) {},
		Hooks:   terminal.Hooks{Output: func(string) {}, Ended: func(terminal.End) {}},
	})
	require.NoError(t, err)

	report, end := awaitOutput(t.Context(), &Call{Terminals: table}, started, time.Minute, 1)
	assert.Contains(t, report, terminal.LostOutput)
	assert.Contains(t, end.Text, terminal.LostOutput, "so does the item")
	assert.False(t, table.Read(started, MaxOutput).Lost, "it is said once")
}
