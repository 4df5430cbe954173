package tool

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"agent-sidecar/session/terminal"
)

//go:embed write_stdin.md
var writeStdinDescription string

type writeStdinParams struct {
	SessionID       int     `json:"session_id"                 jsonschema:"The session id that exec_command returned."`
	Chars           string  `json:"chars,omitzero"             jsonschema:"What to type. Empty only waits."`
	YieldTimeMs     float64 `json:"yield_time_ms,omitzero"     jsonschema:"How long to wait. After typing: default 250, most 30000. Otherwise: 5000 to 300000."`
	MaxOutputTokens float64 `json:"max_output_tokens,omitzero" jsonschema:"How much output to return. Default and most: 10000."`
}

func writeStdin() *Tool {
	t := define("write_stdin", writeStdinDescription, runWriteStdin)
	t.Alone = always
	return t
}

func runWriteStdin(ctx context.Context, call *Call, p writeStdinParams) (Result, error) {
	t, ok := call.Terminals().Untold(p.SessionID)
	if !ok {
		return Result{}, fmt.Errorf("no command is running with session id %d", p.SessionID)
	}
	const minPoll, maxPoll = 5 * time.Second, 5 * time.Minute
	yield := max(clampMs(p.YieldTimeMs, minPoll, maxPoll), minPoll)
	if p.Chars == "" {
		call.showUse(t.EnvironmentID, fmt.Sprintf("Wait for terminal %d", t.TerminalID))
	} else {
		yield = clampMs(p.YieldTimeMs, minYield, 30*time.Second)
		call.showUse(t.EnvironmentID, fmt.Sprintf("Type %.60q into terminal %d", p.Chars, t.TerminalID))
		if err := typeInto(ctx, call, t, p.Chars); err != nil {
			return Result{}, err
		}
	}
	report, _ := awaitOutput(ctx, call, t, yield, p.MaxOutputTokens)
	return Result{Text: report}, nil
}

func typeInto(ctx context.Context, call *Call, t *terminal.Terminal, text string) error {
	select {
	case <-t.Ended():
		return nil // the report will say that it has exited
	default:
	}
	// The terminal may be from an earlier turn, on a machine that this one has not selected.
	place, err := call.Place(ctx, t.EnvironmentID)
	if err != nil {
		return err
	}
	return call.Gate(ctx, TypeInput{Place: place, Terminal: t, Text: text}, func(Grant) error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // it may never read
		defer cancel()
		if err := t.Write(ctx, []byte(text)); err != nil {
			return fmt.Errorf("could not type into session %d: %w", t.TerminalID, err)
		}
		return nil
	})
}
