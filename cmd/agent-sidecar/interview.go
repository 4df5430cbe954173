package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/term"

	"agent-sidecar/editors/console"
	"agent-sidecar/internal/termtext"
)

const (
	maxAnswer = 16 << 10
	// maxChoices are listed; any other can be typed.
	maxChoices = 30
)

// An interview asks questions on stderr, and reads the answers from stdin.
type interview struct {
	out        io.Writer
	in         *bufio.Reader
	atTerminal bool
}

func newInterview(out io.Writer) *interview {
	return &interview{out: out, in: bufio.NewReaderSize(os.Stdin, maxAnswer), atTerminal: console.IsTerminal(os.Stdin)}
}

func (i *interview) say(format string, args ...any) {
	fmt.Fprintln(i.out, termtext.Visible(fmt.Sprintf(format, args...)))
}

// ask fails without a terminal, and says which flag gives the answer.
func (i *interview) ask(ctx context.Context, question, flag string) (string, error) {
	if !i.atTerminal {
		return "", fmt.Errorf("there is no terminal to ask at; give %s", flag)
	}
	fmt.Fprint(i.out, question+": ")
	return awaitLine(ctx, i.readLine)
}

// choose takes an option's number, or any name.
func (i *interview) choose(ctx context.Context, question, flag string, options []string) (string, error) {
	for n, option := range options[:min(len(options), maxChoices)] {
		if i.atTerminal {
			i.say("%3d  %s", n+1, option)
		}
	}
	if i.atTerminal && len(options) > maxChoices {
		i.say("     and %d more", len(options)-maxChoices)
	}
	for {
		answer, err := i.ask(ctx, question, flag)
		n, notNumber := strconv.Atoi(answer)
		switch {
		case err != nil:
			return "", err
		case notNumber == nil && 1 <= n && n <= min(len(options), maxChoices):
			return options[n-1], nil
		case notNumber != nil && answer != "" || slices.Contains(options, answer):
			return answer, nil
		}
	}
}

// askSecret does not show what is typed. Without a terminal, it reads a line from the pipe.
func (i *interview) askSecret(ctx context.Context, question string) (string, error) {
	if !i.atTerminal {
		line, err := awaitLine(ctx, i.readLine)
		if errors.Is(err, errNoAnswer) {
			return "", nil
		}
		return line, err
	}
	stdin := int(os.Stdin.Fd())
	state, err := term.MakeRaw(stdin) // before the question shows, so that a quick paste is not echoed
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(stdin, state) }()
	return awaitLine(ctx, func() (string, error) {
		return term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{i.in, i.out}, "").ReadPassword(question + ": ")
	})
}

func (i *interview) readLine() (string, error) {
	line, err := i.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", errors.New("the line is over the limit of 16 KiB")
	} else if len(line) > 0 {
		err = nil
	}
	return string(line), err
}

var errNoAnswer = errors.New("there was no answer, so nothing was changed")

func awaitLine(ctx context.Context, read func() (string, error)) (string, error) {
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		if errors.Is(err, io.EOF) {
			err = errNoAnswer
		}
		return strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")), err
	case <-ctx.Done():
		return "", exitStatus(statusInterrupted)
	}
}
