package tool

import (
	"context"
	_ "embed"
	"fmt"
	"time"
)

//go:embed write_stdin.md
var writeStdinDescription string

type writeStdinParams struct {
	SessionID       int     `json:"session_id"`
	Chars           string  `json:"chars,omitzero"`
	YieldTimeMs     float64 `json:"yield_time_ms,omitzero"     jsonschema:"Most: 1800000. Default: 250 after typing, otherwise 5000."`
	MaxOutputTokens float64 `json:"max_output_tokens,omitzero" jsonschema:"Default and most: 10000."`
}

func writeStdin() *Tool {
	t := define("write_stdin", writeStdinDescription, prepareWriteStdin)
	t.Alone = always
	return t
}

func prepareWriteStdin(ctx context.Context, call *Call, p writeStdinParams) (Plan, error) {
	t, ok := call.Terminals.Untold(p.SessionID)
	if !ok {
		return Plan{}, fmt.Errorf("no command is running with session id %d", p.SessionID)
	}
	report := func(ctx context.Context, yield time.Duration) Result {
		text, _ := awaitOutput(ctx, call, t, yield, p.MaxOutputTokens)
		return Result{Text: text}
	}
	if p.Chars == "" {
		const minPoll = 5 * time.Second
		watching, cancel := context.WithTimeout(ctx, minPoll) // its machine may be away
		defer cancel()
		_ = t.Changes.Await(watching, call.Card.turn.TurnID) // the review names what was missed
		call.showUse(t.EnvironmentID, fmt.Sprintf("Wait for terminal %d", t.TerminalID))
		return Plan{Result: report(ctx, max(yieldOf(p.YieldTimeMs, minPoll), minPoll))}, nil
	}
	call.showUse(t.EnvironmentID, fmt.Sprintf("Type %.60q into terminal %d", p.Chars, t.TerminalID))
	select {
	case <-t.Ended():
		return Plan{Result: report(ctx, 0)}, nil // which says that it has exited
	default:
	}
	// The terminal may be from an earlier turn, on a machine that this one has not selected.
	place, err := call.Step.Place(ctx, t.EnvironmentID)
	if err != nil {
		return Plan{}, err
	} else if place.Fingerprint != t.Fingerprint {
		return Plan{}, fmt.Errorf("session %d was started before %s was pointed elsewhere, so it takes no more input", t.TerminalID, place.ID)
	}
	return Plan{Action: TypeInput{Place: place, Terminal: t, Text: p.Chars}, Run: func(ctx context.Context, _ Grant) (Result, error) {
		if err := t.Changes.Await(ctx, call.Card.turn.TurnID); err != nil {
			return Result{}, fmt.Errorf("nothing was typed into session %d: %w", t.TerminalID, err)
		}
		writing, cancel := context.WithTimeout(ctx, 30*time.Second) // it may never read
		defer cancel()
		if err := t.Write(writing, []byte(p.Chars)); err != nil {
			t.Changes.EndWait(ctx)
			return Result{}, fmt.Errorf("could not type into session %d: %w", t.TerminalID, err)
		}
		return report(ctx, yieldOf(p.YieldTimeMs, minYield)), nil
	}}, nil
}
