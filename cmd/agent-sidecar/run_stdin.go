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
	// stdinPatience is how long a turn waits for a stdin with no sign of a producer.
	// CI runners and other programs often leave stdin open, and never write to it.
	stdinPatience = 3 * time.Second
	// producerPatience is how much longer it waits for the first byte from a pipeline.
	producerPatience = time.Minute

	stdinAdvice = "add - to the prompt to wait for it, or </dev/null not to"
)

// A pipedInput is stdin, read in the background.
type pipedInput struct {
	begun chan struct{} // closed at its first byte
	ended chan struct{} // closed once text and err are set
	text  string
	err   error

	hasProducer func() bool
}

// mayCarryData is false for a terminal, and for /dev/null, which nohup leaves unreadable.
func mayCarryData(stdin *os.File) bool {
	info, err := stdin.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice == 0
}

func readPiped(stdin io.Reader, hasProducer func() bool) *pipedInput {
	p := &pipedInput{begun: make(chan struct{}), ended: make(chan struct{}), hasProducer: hasProducer}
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

// await returns all of the input, or silent if none has come and none is expected.
func (p *pipedInput) await(ctx context.Context, stderr io.Writer) (text string, silent bool, err error) {
	patience := time.After(stdinPatience)
	var deadline <-chan time.Time
	for {
		select {
		case <-p.ended:
			return p.text, false, p.err
		case <-ctx.Done():
			return "", false, ctx.Err()
		case <-patience:
			if !p.hasProducer() && !p.hasBegun() {
				fmt.Fprintf(stderr, "agent-sidecar: stdin has been silent for %v, so the turn starts without it; %s\n", stdinPatience, stdinAdvice)
				return "", true, nil
			}
			fmt.Fprintln(stderr, "agent-sidecar: waiting for the end of stdin")
			deadline = time.After(producerPatience)
		case <-deadline:
			if !p.hasBegun() {
				return "", false, errors.New("nothing came on stdin for a minute; " + stdinAdvice)
			}
		}
	}
}

// missed reports data that came after await had given up on it.
func (p *pipedInput) missed() error {
	if p == nil || !p.hasBegun() {
		return nil
	}
	return errors.New("data came on stdin too late, so the turn ran without it; " + stdinAdvice)
}
