package mcp

import (
	"bytes"
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
)

const (
	stderrShown = 2 << 10
	// exitWait bounds the wait for a server to end.
	exitWait = 5 * time.Second
)

// A stdioLink is a server that an Environment runs, wherever that is.
type stdioLink struct {
	sdk.IOTransport
	process envs.Process
	sandbox *Confinement
	cancel  context.CancelFunc
	drained chan struct{}

	// These are pump's until drained is closed.
	stderr termtext.Capture
	stray  string // the first line on stdout that is not a message
	exit   *machine.Exit
}

func dialStdio(ctx context.Context, env envs.Environment, command machine.Command, confinement *Confinement, log *slog.Logger) (link, error) {
	process, err := env.Start(ctx, command, confinement.profile())
	if err != nil {
		return nil, fmt.Errorf("could not start %s on %s: %w", command.Argv[0], env.ID(), err)
	}

	// The pump outlives ctx, to see the process out.
	pumpCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	fromServer, stdout := io.Pipe()
	l := &stdioLink{process: process, sandbox: confinement, cancel: cancel, drained: make(chan struct{})}
	l.Reader, l.Writer = fromServer, stdin{ctx, process}
	l.MaxLineLength = 2 * maxMessage // pump refuses a long line first, by name
	go func() {
		defer close(l.drained)
		stdout.CloseWithError(l.pump(pumpCtx, stdout, log))
	}()
	return l, nil
}

func (l *stdioLink) pump(ctx context.Context, stdout *io.PipeWriter, log *slog.Logger) error {
	var plain termtext.Stream
	var line []byte
	for {
		event, err := l.process.Next(ctx)
		switch {
		case err != nil:
			return err
		case event.Dropped:
			return errors.New("some of its output was lost while the link was down")
		case event.Exit != nil:
			l.exit = event.Exit
			_ = l.process.Terminate(ctx) // a child of its could hold stdout open for ever
		case event.Dial != nil:
			go l.sandbox.answer(ctx, l.process, *event.Dial)
		case event.Stream == machine.Stderr:
			l.stderr.Add(event.Data)
			log.Info("stderr", "text", strings.TrimSpace(plain.Text(event.Data)))
		default:
			for part := range bytes.Lines(event.Data) {
				if line = append(line, part...); len(bytes.TrimRight(line, "\r\n")) > maxMessage {
					stdout.CloseWithError(errTooLarge)
					line = nil
				} else if part[len(part)-1] == '\n' {
					l.passOn(line, stdout, log)
					line = nil
				}
			}
		}
	}
}

// passOn skips what is not a message. Servers print banners and logs on stdout, also as JSON or with no line end.
func (l *stdioLink) passOn(line []byte, stdout io.Writer, log *slog.Logger) {
	noise := line
	if start := bytes.IndexByte(line, '{'); start >= 0 {
		var message struct {
			Version string `json:"jsonrpc"`
			Method  string `json:"method"`
		}
		if stdjson.Unmarshal(line[start:], &message) == nil && message.Version != "" && !isOurs(message.Method) {
			_, _ = stdout.Write(quoteLongIntegers(line[start:])) // after an error, reading on lets it exit
			noise = line[:start]
		}
	}
	if noise = bytes.TrimSpace(noise); len(noise) > 0 {
		text := fmt.Sprintf("%.200q", noise)
		l.stray = cmp.Or(l.stray, text)
		log.Info("stdout", "text", text)
	}
}

// isOurs reports a method that only a client calls. A server that logs such a
// request must get no answer to it, or its log of that would pass for its own answer.
func isOurs(method string) bool {
	group, _, _ := strings.Cut(method, "/")
	return slices.Contains([]string{"initialize", "server", "subscriptions", "tools", "resources"}, group)
}

func (l *stdioLink) close() string {
	_ = l.Reader.Close()
	ctx, cancel := envs.UntilStall(context.Background(), l.process, exitWait, envs.GenerousSlack)
	defer cancel()
	_ = l.process.Terminate(ctx)
	select {
	case <-l.drained:
	case <-ctx.Done():
	}
	l.cancel()
	<-l.drained

	var evidence []string
	if l.stray != "" {
		evidence = append(evidence, "it printed "+l.stray+" on stdout, which is not a message")
	}
	if l.exit != nil && l.exit.Signal == "" {
		evidence = append(evidence, fmt.Sprintf("it exited with code %d", l.exit.Code))
	}
	if text, _ := l.stderr.Take(stderrShown, true); strings.TrimSpace(text) != "" {
		evidence = append(evidence, "its stderr: "+strings.TrimSpace(text))
	}
	return strings.Join(evidence, "; ")
}

// stdin is a process's input as a Writer. Closing it is left to stdioLink.close.
type stdin struct {
	ctx     context.Context
	process envs.Process
}

func (in stdin) Write(message []byte) (int, error) {
	if err := in.process.Write(in.ctx, message); err != nil {
		return 0, err
	}
	return len(message), nil
}

func (stdin) Close() error { return nil }
