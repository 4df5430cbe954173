package console

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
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

// A Choice is one answer to an approval request.
type Choice struct {
	Decision thread.Decision
	Key      string
	// Short and label name it. They are empty if it works but is not listed.
	Short, label string
	word         string
}

// ChoicesOf returns the answers in the order in which to show them.
func ChoicesOf(approval thread.Approval) []Choice {
	if approval.Kind == thread.Question {
		return []Choice{{thread.Decline, "n", "[n]o answer", "a number, your own words, or [n]o answer", "no"}, {thread.Cancel, "s", "[s]top", "[s]top the turn", "stop"}}
	}
	always := "[a]lways"
	if approval.Rule != "" {
		always += ": " + oneLine(approval.Rule)
	}
	yes, forThread := Choice{thread.Accept, "y", "[y]es", "[y]es", "yes"}, Choice{thread.AcceptForThread, "t", "for this [t]hread", "yes for this [t]hread", "thread"}
	if !slices.Contains(approval.Choices, thread.Accept) {
		yes.Decision, yes.Short, yes.label = thread.AcceptForThread, "[y]es, for this thread", "[y]es, for this thread"
		forThread.Short, forThread.label = "", ""
	}
	return slices.DeleteFunc([]Choice{
		yes,
		{thread.Decline, "n", "[n]o", "[n]o, with a reason if you like", "no"},
		forThread,
		{thread.Cancel, "s", "[s]top", "[s]top the turn", "stop"},
		{thread.AcceptAlways, "a", "[a]lways", always, "always"},
	}, func(c Choice) bool {
		return c.Decision != thread.Decline && !slices.Contains(approval.Choices, c.Decision)
	})
}

// parseAnswer reads a typed line. Only a refusal may say more: "yes, but…" is not a clear accept.
func parseAnswer(line string, choices []Choice) (thread.Answer, bool) {
	word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	word = strings.ToLower(strings.TrimRight(word, ",:"))
	for _, c := range choices {
		if (word == c.Key || word == c.word) && (rest == "" || c.Decision == thread.Decline) {
			return thread.Answer{Decision: c.Decision, Feedback: strings.TrimSpace(rest)}, true
		}
	}
	return thread.Answer{}, false
}

// parseReply reads the answer to a question: an option's number, one of the choices, or any other words.
func parseReply(line string, question thread.Approval) (thread.Answer, bool) {
	line = strings.TrimSpace(line)
	if n, err := strconv.Atoi(line); err == nil && n >= 1 && n <= len(question.Options) {
		line = question.Options[n-1]
	} else if answer, ok := parseAnswer(line, ChoicesOf(question)); ok && len(line) == 1 {
		return answer, true
	}
	return thread.Answer{Decision: thread.Accept, Feedback: line}, line != ""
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

	choices := ChoicesOf(approval)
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
		answer, ok := parseAnswer(line, choices)
		if approval.Kind == thread.Question {
			answer, ok = parseReply(line, approval)
		}
		if ok {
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

// Question shows an approval request, for a client that takes the answer itself.
func (c *Console) Question(approval thread.Approval) {
	defer c.lock()()
	c.question(approval)
	c.screen.lines(dim, "  always means: ", approval.Rule)
}

// Answered follows a Question. An empty answer stands for one that was withdrawn.
func (c *Console) Answered(answer string) {
	defer c.lock()()
	c.screen.lines(yellow, "  → ", cmp.Or(answer, "(withdrawn, or answered elsewhere)"))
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
	for i, option := range approval.Options {
		c.screen.lines(plain, fmt.Sprintf("  %d. ", i+1), option)
	}
	c.changes(approval.Changes)
	c.screen.lines(dim, "  why: ", approval.Reason)
	if s := c.running[approval.ItemID]; s != nil {
		s.diff, c.last = len(approval.Changes) > 0, approval.ItemID
	}
}
