package session

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

//go:embed prompts/review.md
var reviewPrompt string

// findingsSchema has only what every provider's strict mode takes.
const findingsSchema = `{"type":"object","additionalProperties":false,"required":["findings","summary"],"properties":{
"summary":{"type":"string"},"findings":{"type":"array","items":{"type":"object","additionalProperties":false,
"required":["title","body","priority","path","startLine","endLine"],"properties":{"title":{"type":"string"},"body":{"type":"string"},
"priority":{"type":"integer","enum":[0,1,2,3]},"path":{"type":"string"},"startLine":{"type":"integer"},"endLine":{"type":"integer"}}}}}}`

// ReviewCode starts a turn in which a subagent that can only read looks for faults in a change, and returns its id.
func (s *Session) ReviewCode(prompt Prompt, target thread.ReviewTarget) (string, error) {
	if err := target.Validate(); err != nil {
		return "", refuse(err)
	}
	prompt.Input = []thread.Input{{Type: thread.TextInput, Text: target.Describe()}}
	return s.start(request{Prompt: prompt, job: func(ctx context.Context, t *turnContext) error {
		t.show(thread.Item{ID: prompt.ItemID, Type: thread.UserMessage, Text: target.Describe(), Input: prompt.Input}).Finish(nil)
		t.appendHistory(&model.Entry{Kind: model.User, Text: target.Describe()})
		s.offerTitle(target.Describe())
		r := codeReview{turn: t, target: target}
		return r.run(ctx)
	}})
}

type codeReview struct {
	turn   *turnContext
	target thread.ReviewTarget
	// top is that of the repository, once the change has been read.
	top machine.Path
}

func (r *codeReview) run(ctx context.Context) error {
	t := r.turn
	id := r.target.EnvironmentID
	if id == "" {
		var err error
		if id, err = t.PrimaryID(); err != nil {
			return err
		}
		if primary, _ := settings.Find(t.Settings.Environments, id); primary.Mirror { // its history is here
			id = thread.LocalID
		}
	}
	v, err := t.Delegate(t.Environments.Selections(), settings.Delegation{EnvironmentID: id, ReadOnly: true, OutputSchema: jsontext.Value(findingsSchema)})
	if err != nil {
		return err
	}
	reviewer, err := t.team.hire(thread.NewID(), "review", guidance.Agent{Name: "review", Instructions: reviewPrompt}, v)
	if err != nil {
		return err
	}
	var answer string
	ended := make(chan thread.Outcome, 1)
	work := &assignment{item: t.show(thread.Item{Type: thread.ToolUse, EnvironmentID: id, Tool: &thread.ToolCall{Name: "review", Title: "Subagent review", Arguments: "{}"}})}
	work.done = func(text string, outcome thread.Outcome) {
		answer = text
		ended <- outcome
	}
	if err := reviewer.assign(r.target.Describe(), work, r.readChange); err != nil {
		finishItem(work.item, err)
		return err
	}
	if outcome := <-ended; outcome.Status != thread.Completed {
		return cmp.Or(ctx.Err(), errors.New(cmp.Or(outcome.Error, "the review was stopped")))
	}
	return r.report(id, cmp.Or(answer, `{"summary":"There are no changes to review."}`))
}

// readChange puts the change before the reviewer. The diff may be cut short, so its files are listed apart from it.
func (r *codeReview) readChange(ctx context.Context, t *turnContext) error {
	step := t.captureStep(ctx)
	t.session.hooksStarted = step.startSession(ctx, "startup") // before its first call
	top, err := step.outputOf(ctx, "git rev-parse --show-toplevel")
	if err != nil {
		return err
	}
	if r.top, err = machine.ParsePath(strings.TrimSpace(top)); err != nil {
		return fmt.Errorf("the repository could not be found: %w", err)
	}
	list := r.diff("--name-status")
	if r.target.Commit == "" { // no diff shows the new files that git does not track
		list += " && git ls-files -t --others --exclude-standard --full-name :/"
	}
	files, err := step.outputOf(ctx, list)
	if err != nil {
		return err
	} else if strings.TrimSpace(files) == "" {
		t.inbox.take() // so that no model is asked
		return nil
	}
	t.appendHistory(&model.Entry{Kind: model.Context, Text: history.Element("changed_files", files, "repository", string(r.top))})
	change, err := step.outputOf(ctx, r.diff("--patch"))
	if err == nil {
		t.appendHistory(&model.Entry{Kind: model.Context, Text: history.Element("change", change, "command", r.diff("--patch"))})
	}
	return err
}

// outputOf runs git as a call of the reviewer's, so that its sandbox, the user's rules and their hooks apply.
// It returns what git has printed, without what hooks add to a result.
func (st *stepContext) outputOf(ctx context.Context, script string) (string, error) {
	arguments, _ := json.Marshal(map[string]any{"cmd": script, "yield_time_ms": 1_800_000}) // text and a number
	call := st.newCall(&model.Entry{Name: "exec_command", Text: string(arguments)})
	call.Room, call.Steered = st.resultRoom(1), nil // the task that waits in the inbox is no reason to stop waiting
	var printed tool.Result
	exec := st.tool(call.Name)
	tapped := *exec
	tapped.Prepare = func(ctx context.Context, call *tool.Call) (tool.Plan, error) {
		plan, err := exec.Prepare(ctx, call)
		run := plan.Run
		plan.Run = func(ctx context.Context, grant tool.Grant) (_ tool.Result, err error) {
			printed, err = run(ctx, grant)
			return printed, err
		}
		return plan, err
	}
	result, err := st.runCall(ctx, &tapped, call)
	header, output, _ := strings.Cut(printed.Text, "Output:\n")
	if err != nil || !strings.Contains(header, "exited with code 0\n") {
		return "", fmt.Errorf("the change could not be read: %.1000s", strings.TrimSpace(cmp.Or(output, result.Text)))
	}
	return output, nil
}

// diff returns the command that prints the change in a format, whatever the user's git is set to.
func (r *codeReview) diff(format string) string {
	options := " --no-ext-diff --no-textconv --no-color --no-relative " + format
	quoted := func(name string) string { return "'" + name + "'" } // Validate lets no quote through
	switch target := r.target; {
	case target.Commit != "":
		return "git show" + options + " --first-parent " + quoted(target.Commit) + " --"
	case target.Base != "":
		return "git diff" + options + " --merge-base " + quoted(target.Base) + " --"
	default: // unlike a diff with HEAD, this works before the first commit
		return "git diff" + options + " --cached && git diff" + options
	}
}

// report shows the findings, and lets the model of later turns know them.
func (r *codeReview) report(environmentID, answer string) error {
	var report struct {
		Summary  string           `json:"summary"`
		Findings []thread.Finding `json:"findings"`
	}
	if err := json.Unmarshal([]byte(answer), &report); err != nil {
		return fmt.Errorf("the findings cannot be read: %w", err)
	}
	slices.SortStableFunc(report.Findings, func(a, b thread.Finding) int { return a.Priority - b.Priority })
	lines := []string{report.Summary}
	for i := range report.Findings {
		f := &report.Findings[i]
		f.EnvironmentID, f.URI = environmentID, r.top.Resolve(f.Path)
		f.Path, f.StartLine = f.URI.RelativeTo(r.top), max(f.StartLine, 1)
		f.EndLine = max(f.EndLine, f.StartLine)
		lines = append(lines, fmt.Sprintf("%d. **P%d** `%s:%d` %s\n   %s", i+1, f.Priority, f.Path, f.StartLine, f.Title, strings.ReplaceAll(f.Body, "\n", "\n   ")))
	}
	text := cmp.Or(strings.TrimSpace(strings.Join(lines, "\n\n")), "No findings.")
	r.turn.show(thread.Item{Type: thread.AgentMessage, Text: text, Findings: report.Findings}).Finish(nil)
	r.turn.appendHistory(&model.Entry{Kind: model.Assistant, Text: text})
	return nil
}
