package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
)

const (
	// maxPrompt bounds what is read from stdin.
	maxPrompt = 20 << 20
	// stdinPatience is how long a turn waits for data that the prompt did not ask for.
	// A script or a CI runner often leaves stdin open, and never writes to it.
	stdinPatience = 3 * time.Second
)

// A pipedInput is stdin, read in the background.
type pipedInput struct {
	begun chan struct{} // closed at its first byte
	ended chan struct{} // closed once text and err are set
	text  string
	err   error
}

// mayCarryData is false for a terminal, and for /dev/null, which nohup leaves unreadable.
func mayCarryData(stdin *os.File) bool {
	info, err := stdin.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice == 0
}

func readPiped(stdin io.Reader) *pipedInput {
	p := &pipedInput{begun: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		buffered := bufio.NewReader(stdin)
		if _, err := buffered.Peek(1); err == nil {
			close(p.begun)
			p.text, p.err = readStdin(buffered)
		} else if !errors.Is(err, io.EOF) {
			p.err = err
		}
	}()
	return p
}

func readStdin(stdin io.Reader) (string, error) {
	data, err := readInput("stdin", stdin, maxPrompt)
	return strings.Trim(strings.ReplaceAll(string(withoutBOM(data)), "\r\n", "\n"), "\n"), err
}

func (p *pipedInput) hasBegun() bool {
	select {
	case <-p.begun:
		return true
	default:
		return false
	}
}

// await returns all of the input, or silent if none has come within stdinPatience.
func (p *pipedInput) await(ctx context.Context, stderr io.Writer) (text string, silent bool, err error) {
	patience := time.After(stdinPatience)
	for {
		select {
		case <-p.ended:
			return p.text, false, p.err
		case <-ctx.Done():
			return "", false, ctx.Err()
		case <-patience:
			if !p.hasBegun() {
				fmt.Fprintf(stderr, "agent-sidecar: stdin has been silent for %v, so the turn starts without it. Add - to the prompt to wait for it, or </dev/null not to.\n", stdinPatience)
				return "", true, nil
			}
			fmt.Fprintln(stderr, "agent-sidecar: waiting for the end of stdin")
		}
	}
}

// untilBegun returns a context that ends at the input's first byte.
func (p *pipedInput) untilBegun(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-p.begun:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
