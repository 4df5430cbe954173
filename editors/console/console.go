// Package console shows a turn in a terminal or a log, and asks its user for
// approvals. Whatever it is given is shown as text, never as escape sequences.
package console

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
)

// lastLines is how much is shown of the end of a command whose live output stopped short.
const lastLines = 40

// A Console renders the events of a thread. It is safe for concurrent use.
type Console struct {
	// Answer, if set, gets each completed turn's last message, in place of the screen.
	// Messages are then shown whole, not streamed. Set it before the first event.
	Answer io.Writer

	// closing means that the thread is closed after its turn.
	closing bool
	// retries means that run --retry would take up a turn that fails.
	retries bool
	// hasMessage is false while there is nothing to retry, as when a hook has kept the message back.
	hasMessage bool
	// session means that it shows a whole conversation, of which it knows the finished items and turns.
	session  bool
	finished map[string]bool

	mu         sync.Mutex
	screen     screen
	floor      floor
	running    map[string]*shown
	last       string // the id of the item that wrote last
	withheld   string // a message that may turn out to be the answer
	planReady  bool
	inWorktree bool
	threadCost float64
	forwards   []thread.Forward
	shared     bool // other clients follow the thread
}

// shown is what is on the screen of a running item.
type shown struct {
	item     thread.Item
	streamed bool // some of its text
	cut      bool // its live output has stopped short
	diff     bool
	lines    int // of its output, until it is folded
	folded   bool
	markdown *markdown // of a message in a terminal
	// progressAt is when the title of a running tool was last shown again.
	progressAt time.Time
}

// New returns a Console that writes to w, in colour if that is a terminal and NO_COLOR is not set.
func New(w io.Writer) *Console {
	return &Console{screen: newScreen(w), running: map[string]*shown{}}
}

// Show renders an event. Its signature fits headless.Options.Notified.
func (c *Console) Show(_ string, _ []byte, event thread.Event) {
	defer c.lock()()
	switch e := event.(type) {
	case thread.ItemStarted:
		c.offerEdge(e.Item, event)
	case thread.ItemDelta:
		c.offer(e.ItemID, event)
	case thread.ItemUpdated:
		if e.Item.Tool != nil {
			c.offer(e.Item.ID, event)
		}
	case thread.ItemCompleted:
		c.hasMessage = c.hasMessage || e.Item.Type == thread.UserMessage
		c.offerEdge(e.Item, event)
	case thread.StateChanged:
		c.planReady, c.threadCost = e.PlanReady, e.CostUSD
		c.forwards, c.shared, c.inWorktree = e.Forwards, e.OtherClients > 0, e.InWorktree
	case thread.TurnCompleted:
		c.clearFloor()
		c.finish(e)
	case thread.Retrying:
		c.note(yellow, fmt.Sprintf("retrying in %s (%d of %d): %s", duration(e.WaitMs), e.Attempt, e.MaxAttempts, e.Cause))
	case thread.Waiting:
		if e.WaitedMs > 0 {
			c.note(dim, "waiting for the model, "+duration(e.WaitedMs)+" so far")
		}
	case thread.PortListening:
		command := "agent-sidecar forward"
		if c.session {
			command = "/forward"
		}
		c.note(dim, fmt.Sprintf("[%s] a command listens on port %d. To open it: %s %[1]s:%[2]d", e.EnvironmentID, e.Port, command))
	case thread.Warning:
		c.note(yellow, "warning: "+e.Message)
	case thread.EnvironmentChanged:
		if e.Error != "" {
			c.note(yellow, fmt.Sprintf("[%s] %s: %s", e.ID, e.Status, e.Error))
		}
	}
}

func (c *Console) isShared() bool {
	defer c.lock()()
	return c.shared
}

// offerEdge offers the start or end of an item. Only those of actions may change places.
func (c *Console) offerEdge(item thread.Item, event thread.Event) {
	if item.Type != thread.CommandRun && item.Type != thread.FileChanges && item.Type != thread.ToolUse {
		c.clearFloor()
	}
	c.offer(item.ID, event)
}

func (c *Console) render(event thread.Event) {
	switch e := event.(type) {
	case thread.ItemStarted:
		c.start(e.Item)
	case thread.ItemDelta:
		if s := c.running[e.ItemID]; s != nil {
			c.stream(s, e.Text)
		}
	case thread.ItemUpdated:
		if s := c.running[e.Item.ID]; s != nil {
			c.progress(s, e.Item.Tool.Title)
		}
	case thread.ItemCompleted:
		c.complete(e.Item)
	}
}

// progressInterval is the least time between two lines on the progress of one tool.
const progressInterval = 5 * time.Second

// progress shows the title of a tool that reports in it how far it is, as a copy does.
func (c *Console) progress(s *shown, title string) {
	if s.item.Tool != nil && title != s.item.Tool.Title && time.Since(s.progressAt) >= progressInterval {
		s.progressAt = time.Now()
		c.heading(s.item)
		c.screen.endLine()
		c.screen.hanging(dim, "  ", title)
	}
}

// Prompt shows the user's message.
func (c *Console) Prompt(text string) {
	defer c.lock()()
	c.turnTo("")
	c.screen.lines(bold, "> ", text)
}

// Typed shows a command of the user's, as their messages are shown.
func (c *Console) Typed(text string) {
	defer c.lock()()
	c.turnTo("")
	c.screen.lines(bold, "> ", text)
}

// Note shows a remark of the client's own.
func (c *Console) Note(text string) {
	defer c.lock()()
	c.note(dim, text)
}

// EndLine is for a client that shows no turn's end, so that the shell's prompt gets a line of its own.
func (c *Console) EndLine() {
	defer c.lock()()
	c.screen.endLine()
}

// lock returns the function that writes what has been rendered, and unlocks.
func (c *Console) lock() func() {
	c.mu.Lock()
	return func() {
		defer c.mu.Unlock()
		c.screen.flush()
	}
}

func (c *Console) note(style style, text string) {
	c.turnTo("")
	c.screen.lines(style, "", text)
}

// turnTo begins a paragraph unless the item wrote last, and reports whether it did.
func (c *Console) turnTo(itemID string) bool {
	if itemID == c.last && itemID != "" {
		return false
	}
	if s := c.running[c.last]; s != nil && s.markdown != nil {
		s.markdown.finish()
	}
	c.last = itemID
	c.screen.paragraph()
	return true
}

func (c *Console) start(item thread.Item) {
	if item.Type != thread.Reasoning {
		c.release()
	}
	s := &shown{item: item}
	c.running[item.ID] = s
	if item.Command != nil || item.Tool != nil {
		c.heading(item)
	}
	if item.Type == thread.AgentMessage || item.Type == thread.Reasoning {
		c.stream(s, item.Text)
	}
}

// release shows a withheld message, now that it is not the answer.
func (c *Console) release() {
	if c.withheld != "" {
		c.note(plain, c.withheld)
		c.withheld = ""
	}
}

// heading says which action follows, and where, unless it wrote last.
func (c *Console) heading(item thread.Item) {
	if !c.turnTo(item.ID) {
		return
	}
	if item.EnvironmentID != "" {
		c.screen.text(cyan, "["+item.EnvironmentID+"] ")
	}
	switch {
	case item.Command != nil:
		if item.Command.Detached {
			c.screen.text(yellow, "(detached) ")
		}
		c.screen.hanging(bold, "$ ", item.Command.Line)
	case item.Tool != nil:
		c.screen.hanging(bold, "", item.Tool.Title)
	default:
		c.screen.hanging(bold, "", "edit")
	}
}

func (c *Console) stream(s *shown, text string) {
	if text == "" {
		return
	}
	switch s.item.Type {
	case thread.CommandRun:
		if text = c.fold(s, text); text == "" {
			break
		}
		c.heading(s.item)
		if text, s.cut = strings.CutSuffix(text, thread.LiveOutputStops); s.cut {
			text += "\n[… its last lines follow when it ends …]\n"
		}
		c.screen.output(text)
	case thread.Reasoning:
		c.turnTo(s.item.ID)
		c.screen.text(dim, text)
	case thread.AgentMessage:
		if c.Answer != nil {
			return
		}
		if c.turnTo(s.item.ID); !c.screen.terminal {
			c.screen.text(plain, text)
			break
		}
		if s.markdown == nil {
			s.markdown = &markdown{screen: &c.screen}
		}
		s.markdown.write(text)
	default:
		return
	}
	s.streamed = true
}

func (c *Console) complete(item thread.Item) {
	s := c.running[item.ID]
	if s == nil {
		s = new(shown)
	}
	delete(c.running, item.ID)
	if s.item = item; c.session {
		c.finished[item.ID] = true
	}
	if item.Status == thread.Discarded {
		if s.streamed {
			c.note(dim, "(that reply is taken back)")
		}
		return
	}
	if s.cut {
		lines := slices.Collect(strings.Lines(item.Text))
		c.stream(s, strings.Join(lines[max(len(lines)-lastLines, 0):], ""))
	} else if !s.streamed {
		c.stream(s, item.Text)
	}
	if s.folded {
		c.unfold(item)
	} else if s.markdown != nil {
		s.markdown.finish()
	}
	switch item.Type {
	case thread.Reasoning:
	case thread.UserMessage:
		if c.session {
			c.turnTo("")
			c.screen.lines(bold, "> ", item.Text)
		}
	case thread.AgentMessage:
		if c.Answer != nil {
			c.release()
			c.withheld = item.Text
		}
	case thread.CommandRun, thread.FileChanges, thread.ToolUse:
		c.heading(item)
		if item.Type == thread.CommandRun {
			c.changedFiles(item.Changes)
		} else if !s.diff {
			c.changes(item.Changes)
		}
		c.verdict(item)
	case thread.Plan:
		c.plan(item)
	case thread.Compaction:
		c.note(dim, "(the conversation was summarised to make room)")
	default:
		c.note(plain, item.Text)
	}
}

func (c *Console) verdict(item thread.Item) {
	style, mark, words := red, "✗ ", string(item.Status)
	if item.Status == thread.Completed {
		style, mark, words = green, "✓ ", "done"
	}
	switch command := item.Command; {
	case command == nil:
	case item.Status == thread.Interrupted:
		style, words = yellow, "stopped"
	case command.Detached && command.ExitCode == nil && item.Status == thread.Completed:
		words = "runs on"
	case command.Signal != "":
		words = "ended by " + command.Signal
	case command.ExitCode != nil:
		if words = fmt.Sprint("exit ", *command.ExitCode); *command.ExitCode != 0 {
			style, mark = red, "✗ "
		}
	}
	if item.Error != "" {
		words += ": " + item.Error
	}
	c.screen.endLine()
	c.screen.hanging(style, "  "+mark, words)
}

func (c *Console) plan(item thread.Item) {
	c.note(bold, "Plan")
	c.screen.lines(plain, "  ", item.Text)
	for _, step := range item.Steps {
		switch step.Status {
		case "completed":
			c.screen.hanging(dim, "  [x] ", step.Step)
		case "in_progress":
			c.screen.hanging(bold, "  [>] ", step.Step)
		default:
			c.screen.hanging(plain, "  [ ] ", step.Step)
		}
	}
}
