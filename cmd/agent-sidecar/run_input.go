package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A request is the turn that the command line asks for.
type request struct {
	wire.TurnStartParams
	// piped is stdin, if it may hold data that Input lacks.
	piped *pipedInput
}

// request gathers the message and the settings from the command line.
func (f runFlags) request(cmd *cobra.Command, args []string) (turn request, err error) {
	if cmd.Flags().Changed("max-steps") && f.budget.Steps < 1 || cmd.Flags().Changed("max-tokens") && f.budget.Tokens < 1 {
		return turn, errors.New("--max-steps and --max-tokens must be at least 1")
	}
	turn.Last, turn.Budget = true, f.budget
	if turn.Settings, err = f.settings(cmd); err != nil {
		return turn, err
	}
	if f.outputSchema != "" {
		if turn.Settings.OutputSchema, err = readSchema(f.outputSchema); err != nil {
			return turn, fmt.Errorf("--output-schema: %w", err)
		}
	} else if !f.retry {
		turn.Settings.OutputSchema = jsontext.Value("null") // a resumed thread would otherwise keep an earlier run's
	}
	if f.retry {
		if len(args)+len(f.images) > 0 {
			err = errors.New("--retry takes no prompt or image; to say more, use --resume alone")
		}
		return turn, err
	}
	if turn.Input, err = readPrompt(args, os.Stdin); err != nil {
		return turn, err
	}
	if turn.Input, err = f.withImages(turn.Input); err != nil {
		return turn, err
	}
	if len(args) > 0 && !slices.Contains(args, "-") && mayCarryData(os.Stdin) {
		turn.piped = readPiped(os.Stdin, stdinHasProducer)
	}
	return turn, nil
}

// attachPiped moves stdin into the message, unless it is silent so far.
func (r *request) attachPiped(ctx context.Context, stderr io.Writer) error {
	if r.piped == nil {
		return nil
	}
	text, silent, err := r.piped.await(ctx, stderr)
	if silent || err != nil {
		return err
	}
	r.piped = nil
	if !isText(text) {
		return errors.New("stdin is not text in UTF-8; add </dev/null if it is not meant for this command")
	}
	if strings.TrimSpace(text) != "" {
		r.Input = append(r.Input, thread.Input{Type: thread.SelectionInput, Text: text})
	}
	return nil
}

func readSchema(path string) (jsontext.Value, error) {
	data, err := readInputFile(path, thread.MaxSchemaSize)
	if err != nil {
		return nil, err
	}
	data = withoutBOM(data)
	schema := jsontext.Value(data).Clone()
	if fault, ok := errors.AsType[*jsontext.SyntacticError](schema.Compact()); ok {
		line := 1 + bytes.Count(data[:fault.ByteOffset], []byte("\n"))
		return nil, fmt.Errorf("%s is not JSON in UTF-8: line %d: %w", path, line, fault.Err)
	}
	if schema.Kind() != '{' { // null would ask for no schema at all
		return nil, fmt.Errorf("%s must hold a JSON object", path)
	}
	return schema, nil
}

func readPrompt(words []string, stdin io.Reader) ([]thread.Input, error) {
	if len(words) == 0 && !console.IsTerminal(stdin) {
		words = []string{"-"}
	}
	typed := func(words []string) thread.Input {
		return thread.Input{Type: thread.TextInput, Text: strings.Join(words, " ")}
	}
	parts := []thread.Input{typed(words)}
	if i := slices.Index(words, "-"); i >= 0 {
		text, err := readStdin(stdin)
		if err != nil {
			return nil, err
		}
		piped := typed([]string{text})
		if len(words) > 1 {
			piped.Type = thread.SelectionInput // an @ or a $ in a diff or a log is not the user's own mention
		}
		parts = []thread.Input{typed(words[:i]), piped, typed(words[i+1:])}
	}
	parts = slices.DeleteFunc(parts, func(part thread.Input) bool { return strings.TrimSpace(part.Text) == "" })
	if len(parts) == 0 {
		return nil, errors.New(`there is no prompt; try: agent-sidecar run "explain this project"`)
	}
	for _, part := range parts {
		if !isText(part.Text) {
			return nil, errors.New("the prompt is not text in UTF-8")
		}
	}
	return parts, nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

func readInputFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readInput(path, file, limit)
}

func readInput(name string, r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %g MiB", name, float64(limit)/(1<<20))
	}
	return data, err
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
