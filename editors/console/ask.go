package console

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
)

// A Keyboard is a terminal on which approvals are answered, one at a time.
type Keyboard struct {
	file *os.File
	turn chan struct{} // holds a token while a question is open
	// reading delivers the line that a withdrawn question left unread.
	reading chan string
}

// OpenKeyboard returns the user's terminal: stdin or, if that is not one, the controlling terminal.
func OpenKeyboard() (keyboard *Keyboard, err error) {
	file := os.Stdin
	if !IsTerminal(file) {
		if file, err = os.Open("/dev/tty"); err != nil {
			return nil, err
		}
	}
	return &Keyboard{file: file, turn: make(chan struct{}, 1)}, nil
}

// forget drops what was typed before the question was shown, which is no consent to it.
func (k *Keyboard) forget() {
	discardInput(int(k.file.Fd()))
	if len(k.reading) > 0 {
		k.reading = nil
	}
}

// readLine returns a line with its newline, or less at the end of input or of ctx.
func (k *Keyboard) readLine(ctx context.Context) string {
	if k.reading == nil {
		k.reading = make(chan string, 1)
		go func(reading chan<- string) {
			line, _ := bufio.NewReader(k.file).ReadString('\n') // a terminal gives one line per read
			reading <- line
		}(k.reading)
	}
	select {
	case line := <-k.reading:
		k.reading = nil
		return line
	case <-ctx.Done():
		return ""
	}
}

type choice struct {
	decision  thread.Decision
	key, word string
	label     string // empty if it works but is not listed
}

func choicesOf(approval thread.Approval) []choice {
	always := "[a]lways"
	if approval.Rule != "" {
		always += ": " + oneLine(approval.Rule)
	}
	yes, forThread := choice{thread.Accept, "y", "yes", "[y]es"}, choice{thread.AcceptForThread, "t", "thread", "yes for this [t]hread"}
	if !slices.Contains(approval.Choices, thread.Accept) {
		yes.decision, yes.label, forThread.label = thread.AcceptForThread, "[y]es, for this thread", ""
	}
	return slices.DeleteFunc([]choice{
		yes,
		{thread.Decline, "n", "no", "[n]o, with a reason if you like"},
		forThread,
		{thread.Cancel, "s", "stop", "[s]top the turn"},
		{thread.AcceptAlways, "a", "always", always},
	}, func(c choice) bool {
		return c.decision != thread.Decline && !slices.Contains(approval.Choices, c.decision)
	})
}

// parseAnswer reads a typed line. Only a refusal may say more: "yes, but…" is not a clear accept.
func parseAnswer(line string, choices []choice) (thread.Answer, bool) {
	word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	word = strings.ToLower(strings.TrimRight(word, ",:"))
	for _, c := range choices {
		if (word == c.key || word == c.word) && (rest == "" || c.decision == thread.Decline) {
			return thread.Answer{Decision: c.decision, Feedback: strings.TrimSpace(rest)}, true
		}
	}
	return thread.Answer{}, false
}

// Ask shows an approval request and waits for the user's answer, or for the end of ctx.
func (c *Console) Ask(ctx context.Context, keyboard *Keyboard, approval thread.Approval) thread.Answer {
	refusal := thread.Answer{Decision: thread.Decline}
	select {
	case keyboard.turn <- struct{}{}:
		defer func() { <-keyboard.turn }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return refusal
	}

	choices := choicesOf(approval)
	keyboard.forget()
	unlock := c.lock()
	c.question(approval)
	for _, choice := range choices {
		if choice.label != "" {
			c.screen.lines(plain, "    ", choice.label)
		}
	}
	c.screen.text(yellow, "  Your choice: ")
	c.screen.hold()
	unlock()
	defer func() {
		defer c.lock()()
		c.screen.resume()
	}()

	for {
		line := keyboard.readLine(ctx)
		if !strings.HasSuffix(line, "\n") {
			fmt.Fprintln(c.screen.w, "(no answer)")
			return refusal
		}
		if answer, ok := parseAnswer(line, choices); ok {
			return answer
		}
		fmt.Fprint(c.screen.w, "  Type one of the letters in brackets, then Enter: ")
	}
}

// Decided shows an approval request that was answered without asking, and how.
func (c *Console) Decided(approval thread.Approval, how string) {
	defer c.lock()()
	c.question(approval)
	c.screen.lines(yellow, "  ", how)
}

func (c *Console) question(approval thread.Approval) {
	c.clearFloor()
	c.release()
	c.turnTo("")
	c.screen.hanging(yellow, "? ", oneLine(approval.Title))
	if approval.Cwd != "" {
		c.screen.lines(dim, "  in ", approval.EnvironmentID+":"+oneLine(string(approval.Cwd)))
	}
	c.screen.lines(bold, "  > ", approval.Command)
	c.changes(approval.Changes)
	c.screen.lines(dim, "  why: ", approval.Reason)
	if s := c.running[approval.ItemID]; s != nil {
		s.diff, c.last = len(approval.Changes) > 0, approval.ItemID
	}
}
