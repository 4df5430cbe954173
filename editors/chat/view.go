package chat

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

// These are the parameters of SGR sequences.
const (
	plain  = ""
	bold   = "1"
	dim    = "2"
	red    = "31"
	yellow = "33"
	cyan   = "36"
)

const outputGutter = "  | "

// A frame is the lines below the scrollback. None is as wide as the terminal, so none wraps.
type frame struct {
	width  int
	colour bool
	lines  []string
	cursor *tea.Cursor
}

// paint is the only way in which text gets into a frame.
func (f *frame) paint(style, text string) string {
	text = strings.NewReplacer("\n", " ", "\t", " ").Replace(termtext.Visible(text))
	if !f.colour || style == plain || text == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[m"
}

func (f *frame) add(painted string) {
	f.lines = append(f.lines, ansi.Truncate(painted, f.width, "…"))
}

func (f *frame) line(style, text string) { f.add(f.paint(style, text)) }

func (f *frame) wrapped(style, text string) {
	for line := range strings.Lines(ansi.Wrap(termtext.Visible(text), f.width, "")) {
		f.line(style, strings.TrimSuffix(line, "\n"))
	}
}

// input draws a prompt after its mark, and puts the cursor there.
func (f *frame) input(style, mark string, p *prompt, most int) {
	indent := ansi.StringWidth(mark)
	rows, x, y := p.rows(max(f.width-indent, 1), most)
	f.cursor = tea.NewCursor(indent+x, len(f.lines)+y)
	for _, row := range rows {
		f.add(f.paint(style, mark) + row)
		mark = strings.Repeat(" ", indent)
	}
}

// list shows the selection with a mark too, since there may be no colour.
func (f *frame) list(l list, most int) {
	first := max(min(l.selected-most/2, len(l.options)-most), 0)
	shown := l.options[first:min(first+most, len(l.options))]
	width := 0
	for _, o := range shown {
		width = max(width, ansi.StringWidth(f.paint(plain, o.label)))
	}
	for i, o := range shown {
		pointer, tick, style := "  ", "  ", plain
		if first+i == l.selected {
			pointer, style = "› ", cyan
		}
		if o.current {
			tick = "✓ "
		}
		if o.dangerous {
			style = red
		}
		gap := max(min(width, f.width/2)-ansi.StringWidth(f.paint(plain, o.label)), 0) + 2
		f.add(f.paint(style, pointer+tick+o.label) + strings.Repeat(" ", gap) + f.paint(dim, o.detail))
	}
	if more := len(l.options) - len(shown); more > 0 {
		f.line(dim, fmt.Sprintf("    and %d more", more))
	}
}

func (m *model) View() tea.View {
	f := &frame{width: max(m.width-1, 1), colour: os.Getenv("NO_COLOR") == ""}
	if m.unfinished != "" {
		f.add(m.unfinished)
	}
	if !m.done {
		m.draw(f)
	}
	view := tea.NewView(strings.Join(f.lines, "\n"))
	view.Cursor = f.cursor
	return view
}

func (m *model) draw(f *frame) {
	most := max(m.height/3, 1)
	f.add("")
	for _, waiting := range m.outbox[max(len(m.outbox)-2, 0):] {
		f.line(dim, "waiting: "+waiting.text)
	}
	if m.running() {
		f.line(dim, m.activity())
	}
	switch {
	case m.picker != nil:
		f.line(bold, m.picker.title)
		f.input(dim, "filter: ", &m.picker.filter, 1)
		f.list(m.picker.list, most)
		f.line(dim, "Enter chooses · Esc goes back")
		return
	case m.keyboard != nil:
		m.drawCommand(f, most)
		return
	}
	if m.drawQuestion(f, most); !m.questions.focused || m.prompt.text != "" {
		cursor := f.cursor
		if f.input(bold, "> ", &m.prompt, most); m.questions.focused {
			f.cursor = cursor
		}
	}
	switch {
	case len(m.menu.options) > 0:
		f.list(m.menu.list, most)
	case m.hint != "":
		f.wrapped(yellow, m.hint)
	case m.state.ThreadID != "":
		f.add(m.status(f))
	}
}

func (m *model) activity() string {
	elapsed := time.Since(m.since).Truncate(time.Second)
	if len(m.questions.open) > 0 {
		return fmt.Sprintf("Waiting for you · %s", elapsed)
	}
	return fmt.Sprintf("Working · %s · Esc stops", elapsed)
}

func (m *model) drawQuestion(f *frame, most int) {
	qs := &m.questions
	if len(qs.open) == 0 {
		return
	}
	title := "? " + qs.open[0].Title
	if more := len(qs.open) - 1; more > 0 {
		title = fmt.Sprintf("? (1 of %d) %s", more+1, qs.open[0].Title)
	}
	switch f.line(yellow, title); {
	case qs.reason != nil && qs.open[0].Kind == thread.Question:
		f.input(yellow, "Your answer: ", qs.reason, most)
	case qs.reason != nil:
		f.input(yellow, "Why not? ", qs.reason, most)
	case qs.armed:
		f.wrapped(bold, keysOf(qs.open[0].Approval))
	case qs.focused:
		f.add("")
	default:
		f.line(dim, "Tab goes to this question.")
	}
}

func (m *model) drawCommand(f *frame, most int) {
	k := m.keyboard
	f.line(bold, "["+k.terminal.EnvironmentID+"] $ "+k.terminal.Command)
	for _, line := range k.lastLines(most) {
		line = f.paint(plain, line)
		line = ansi.TruncateLeft(line, max(ansi.StringWidth(line)+len(outputGutter)-f.width, 0), "")
		f.cursor = tea.NewCursor(len(outputGutter)+ansi.StringWidth(line), len(f.lines))
		f.add(f.paint(dim, outputGutter) + line)
	}
	if k.terminal.TTY {
		f.line(dim, "Your keys go to this command · Ctrl-] goes back")
	} else {
		f.line(dim, "It has no terminal, and takes only Ctrl-C · Ctrl-] goes back")
	}
	if len(m.questions.open) > 0 {
		f.line(yellow, "A question waits for you.")
	}
}

// status has first what is most dangerous to overlook, since a narrow terminal cuts its end.
func (m *model) status(f *frame) string {
	s := m.state.Settings
	var parts []string
	add := func(style, text string) {
		if text != "" {
			parts = append(parts, f.paint(style, text))
		}
	}
	switch {
	case m.state.FullAccess:
		add(red, "full access")
	case s.SandboxMode == sandbox.FullAccess:
		add(red, "no sandbox")
	case s.SandboxMode == sandbox.ReadOnly:
		add(dim, "read only")
	}
	if s.ApprovalPolicy != thread.OnRequest && !m.state.FullAccess {
		add(dim, strings.ToLower(labelOf(m.sidecar.Choices().ApprovalPolicies, string(s.ApprovalPolicy))))
	}
	if m.state.InWorktree {
		add(cyan, "worktree")
	}
	if m.state.PlanReady {
		add(cyan, "/execute carries the plan out")
	} else if s.Mode == thread.PlanMode {
		add(cyan, "plan mode")
	}
	add(dim, strings.TrimSpace(s.Model+" "+s.ReasoningEffort))
	var machines []string
	for _, selection := range s.Environments {
		machines = append(machines, selection.EnvironmentID)
	}
	add(dim, strings.Join(machines, ", "))
	if len(m.state.Pending) > 0 {
		add(yellow, "changes wait for the next turn")
	}
	if m.state.ContextTokens > 0 && m.state.ContextWindow > 0 {
		add(dim, fmt.Sprintf("%d%% of context", 100*m.state.ContextTokens/m.state.ContextWindow))
	}
	if m.state.CostUSD > 0 {
		add(dim, thread.Dollars(m.state.CostUSD))
	}
	if m.state.OtherClients > 0 {
		add(dim, "also open elsewhere")
	}
	return strings.Join(parts, f.paint(dim, " · "))
}

func labelOf(choices []thread.Choice, value string) string {
	if i := slices.IndexFunc(choices, func(c thread.Choice) bool { return c.Value == value }); i >= 0 {
		return choices[i].Label
	}
	return value
}
