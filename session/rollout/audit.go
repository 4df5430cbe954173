package rollout

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// Audit writes, for a person, who allowed what, where, and under which settings.
func (s Store) Audit(w io.Writer, id string) error {
	header, err := s.header(id)
	if err != nil {
		return err
	}
	r, err := s.read(id)
	if err != nil {
		return err
	}
	defer r.close()

	a := auditor{out: bufio.NewWriter(w)}
	fmt.Fprintf(a.out, "Thread %s: %s\nBegan in %s\n", id, Printable(header.Title), Printable(string(header.Cwd)))
	if header.ForkedFrom != "" {
		fmt.Fprintln(a.out, "Forked from", Printable(header.ForkedFrom))
	}
	for l := range r.forward() {
		if record := r.decode(l); record != nil {
			a.add(record)
		}
	}
	a.abandonTurn()
	if r.damaged > 0 {
		fmt.Fprintf(a.out, "\nDamaged records, left out above: %d\n", r.damaged)
	}
	return cmp.Or(r.err, a.out.Flush())
}

// Printable quotes text that could act on a terminal or pass for a further line.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

type auditor struct {
	out             *bufio.Writer
	inTurn, hadTurn bool
	at              time.Time
	undoID          string // of the latest turn that only shows an undo
}

func (a *auditor) add(record *Record) {
	if record.Type == TurnStarted {
		a.abandonTurn()
	}
	a.at = record.At.Local()
	switch record.Type {
	case TurnStarted:
		a.inTurn, a.hadTurn = true, true
		a.frozen(record.Frozen)
	case Configured:
		if a.hadTurn {
			a.row("settings", "changed, for the next turn")
			a.settings(*record.Settings)
		}
	case Shown:
		if a.item(record.Item); record.Item.Type == thread.Undone {
			a.undoID = record.TurnID
		}
	case Decided:
		a.decision(record.Decision)
	case Rewound:
		a.row("rewind", "to before turn "+record.TurnID, labelled("message", record.ItemID))
	case TurnEnded:
		if a.undoID != "" && record.TurnID == a.undoID {
			return
		}
		a.inTurn = false
		o := record.Outcome
		used := fmt.Sprintf("%d tokens in, %d out", o.Usage.Input, o.Usage.Output)
		if o.Usage.CostUSD > 0 {
			used += ", " + thread.Dollars(o.Usage.CostUSD)
		}
		a.row("end", string(o.Status), o.Error, used)
	}
}

// row begins an event. Only a row has a time, so no text can pass for one.
func (a *auditor) row(label string, parts ...string) {
	a.print(a.at.Format(time.TimeOnly), label, parts)
}

func (a *auditor) detail(label string, parts ...string) { a.print("", label, parts) }

func (a *auditor) print(at, label string, parts []string) {
	var shown []string
	for _, part := range parts {
		if part != "" {
			shown = append(shown, Printable(part))
		}
	}
	fmt.Fprintln(a.out, strings.TrimRight(fmt.Sprintf("  %-8s  %-9s %s", at, Printable(label), strings.Join(shown, ", ")), " "))
}

func (a *auditor) frozen(f *thread.Frozen) {
	fmt.Fprintf(a.out, "\nTurn %s, %s, trace %s\n", Printable(f.TurnID), f.StartedAt.Local().Format(time.DateTime), Printable(f.TraceID))
	a.settings(f.Settings)
	if f.FullAccess {
		a.detail("access", "FULL: nothing is asked and nothing is confined")
	}
	if len(f.RuleFiles) > 0 {
		a.detail("rules", f.RuleFiles...)
	}
}

func (a *auditor) settings(s thread.Settings) {
	a.detail("model", s.Model+" from "+s.Provider, labelled("effort", s.ReasoningEffort), labelled("mode", string(s.Mode)))
	a.detail("policy", labelled("approval", string(s.ApprovalPolicy)), labelled("sandbox", string(s.SandboxMode)), network(&s.Network))
	for _, e := range s.Environments {
		parts := []string{where(e.EnvironmentID, string(e.Cwd))}
		if c := e.Config; c.State != "" && c.State != thread.FromThread {
			parts = append(parts, "own config "+string(c.State), labelled("sandbox", string(c.SandboxMode)), network(c.Network))
		}
		a.detail("machine", parts...)
	}
}

func (a *auditor) item(item *thread.Item) {
	status := string(item.Status)
	switch {
	case item.Command != nil && item.Status == thread.Running:
		a.row("command", where(item.EnvironmentID, string(item.Command.Cwd)))
		a.detail("$", item.Command.Line)
	case item.Status == thread.Running:
	case item.Command != nil:
		if code := item.Command.ExitCode; code != nil {
			status = fmt.Sprint("exit ", *code)
		}
		a.row("result", status, labelled("signal", item.Command.Signal), where(item.EnvironmentID, ""), "$ "+item.Command.Line)
	case item.Type == thread.FileChanges:
		a.row("edit", status)
		for _, c := range item.Changes {
			a.detail(string(c.Kind), where(c.EnvironmentID, string(c.URI)), labelled("from", c.MovedFrom), fmt.Sprintf("+%d -%d", c.Added, c.Removed))
		}
	case item.Tool != nil:
		a.row("tool", item.Tool.Title, where(item.EnvironmentID, ""), status)
	case item.Type == thread.UserMessage:
		a.message("user", item.Text)
	case item.Type == thread.AgentMessage:
		a.message("agent", item.Text)
	case item.Type == thread.Undone:
		a.message("undo", item.Text)
	case item.Type == thread.Compaction:
		a.row("compact", status)
	}
	if item.Status == thread.Failed && item.Error != "" {
		a.detail("because", item.Error)
	}
}

func (a *auditor) message(label, text string) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(strings.TrimSpace(text)), "\n")
	a.row(label, lines[0])
	for _, line := range lines[1:] {
		a.detail("", line)
	}
}

func (a *auditor) decision(d *Decision) {
	verdict, confinement := "REFUSED", ""
	if d.Allowed {
		verdict, confinement = "ALLOWED", "outside the sandbox"
		if d.Sandboxed {
			confinement = "in the sandbox"
		} else if d.Kind == thread.SubagentApproval { // its own actions are each judged
			confinement = ""
		}
	}
	a.row(verdict, "by "+d.By, labelled("answer", string(d.Answer)), where(d.EnvironmentID, string(d.Cwd)), confinement)
	a.detail(string(d.Kind), d.Subject)
	if d.Reason != "" {
		a.detail("because", d.Reason)
	}
}

func (a *auditor) abandonTurn() {
	if a.inTurn {
		a.detail("no end", "the turn is still running, or the sidecar stopped")
	}
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

func where(environmentID, path string) string {
	if path == "" {
		return labelled("on", environmentID)
	}
	return environmentID + ":" + path
}

func network(n *sandbox.Network) string {
	switch {
	case n == nil:
		return ""
	case n.Enabled:
		return "network on"
	case len(n.Allow) > 0:
		return "network only to " + strings.Join(n.Allow, " ")
	}
	return "network off"
}

// Export writes the log as it is stored.
func (s Store) Export(w io.Writer, id string) error {
	r, err := s.read(id)
	if err != nil {
		return err
	}
	defer r.close()
	_, err = io.Copy(w, io.NewSectionReader(r.file, 0, r.size))
	return err
}
