package harness

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/model/scripted"
)

// maxShown bounds each side of a miss.
const maxShown = 2000

// A judge holds one turn against its expectations.
type judge struct {
	report *Report
	key    *tomlfile.Key // the turn's
	stage  *stage.Stage
	editor *client.Editor
}

func (j judge) check(key *tomlfile.Key, holds bool, expected, actual string) {
	j.report.Checks++
	if !holds {
		where := strings.TrimSuffix(key.Errorf("").Error(), ": ")
		j.report.Misses = append(j.report.Misses, Miss{where, termtext.Shorten(expected, maxShown), termtext.Shorten(actual, maxShown)})
	}
}

func (j judge) contains(key *tomlfile.Key, text, part string) {
	if part != "" {
		j.check(key, strings.Contains(text, part), fmt.Sprintf("text containing %q", part), fmt.Sprintf("%q", text))
	}
}

func (j judge) turn(t turn, p played) {
	expect, key := t.Expect, j.key.At("expect")
	status := cmp.Or(expect.Status, string(thread.Completed))
	j.check(key.At("status"), string(p.Status) == status, status, strings.TrimSuffix(string(p.Status)+": "+p.Error, ": "))
	j.contains(key.At("error"), p.Error, expect.Error)

	var answer string
	var commands []thread.Item
	for _, item := range p.items {
		if item.Type == thread.AgentMessage && item.Status != thread.Discarded {
			answer = item.Text
		} else if item.Command != nil {
			commands = append(commands, item)
		}
	}
	j.contains(key.At("answer"), answer, expect.Answer)
	pair(j, j.key.At("approvals"), t.Approvals, p.asked, approval.fits, describeRequest)
	if key.At("commands").Present() {
		pair(j, key.At("commands"), expect.Commands, commands, command.fits, describeCommand)
	}
	j.files(expect, key)
	j.requests(t, j.stage.Model.Requests(), p.firstRequest)
}

// pair holds two lists against each other, place by place.
func pair[E fmt.Stringer, A any](j judge, key *tomlfile.Key, expected []E, actual []A, fits func(E, A) bool, describe func(A) string) {
	for i := range max(len(expected), len(actual)) {
		switch {
		case i >= len(expected):
			j.check(key, false, "no more", describe(actual[i]))
		case i >= len(actual):
			j.check(key.Item(i), false, expected[i].String(), "none")
		default:
			j.check(key.Item(i), fits(expected[i], actual[i]), expected[i].String(), describe(actual[i]))
		}
	}
}

func (j judge) files(expect expectation, key *tomlfile.Key) {
	same := func(key *tomlfile.Key, want, got string, err error) {
		actual := fmt.Sprintf("%q", got)
		if err != nil {
			actual = err.Error()
		}
		j.check(key, err == nil && got == want, fmt.Sprintf("%q", want), actual)
	}
	for _, name := range slices.Sorted(maps.Keys(expect.Files)) {
		data, err := os.ReadFile(j.stage.Path(name))
		same(key.At("files", name), j.stage.Expand(expect.Files[name]), string(data), err)
	}
	for _, name := range slices.Sorted(maps.Keys(expect.Buffers)) {
		text, err := j.editor.Text(name)
		same(key.At("buffers", name), expect.Buffers[name], text, err)
	}
	for _, name := range expect.Absent {
		_, err := os.Lstat(j.stage.Path(name))
		j.check(key.At("absent"), errors.Is(err, fs.ErrNotExist), "no "+name, "it exists")
	}
}

func (j judge) requests(t turn, all []scripted.Request, first int) {
	own, key := all[first:], j.key.At("expect")
	j.check(j.key.At("replies"), len(own) == len(t.Replies),
		fmt.Sprintf("%d model requests", len(t.Replies)), fmt.Sprint(len(own)))
	if err := j.stage.Model.Err(); err != nil && len(own) <= len(t.Replies) {
		j.check(j.key.At("replies"), false, "requests that a provider would accept", err.Error())
	}
	var last scripted.Request
	if len(own) > 0 {
		last = own[len(own)-1]
	}
	for _, part := range t.Expect.ModelSaw {
		j.check(key.At("model_saw"), strings.Contains(last.Text(), j.stage.Expand(part)),
			fmt.Sprintf("a request containing %q", part), fmt.Sprintf("none; its tool results are %q", last.Results()))
	}
	for _, part := range t.Expect.ModelNeverSaw {
		i := slices.IndexFunc(all, func(r scripted.Request) bool { return strings.Contains(r.Text(), j.stage.Expand(part)) })
		j.check(key.At("model_never_saw"), i < 0, fmt.Sprintf("no request containing %q", part), fmt.Sprintf("request %d has it", i+1))
	}
}

// optionally reports whether a value is as wanted, if anything is.
func optionally[T ~string](want, got T) bool { return want == "" || want == got }

func (a approval) fits(request thread.Approval) bool {
	return (a.Decision == thread.Decline || slices.Contains(request.Choices, a.Decision)) &&
		optionally(a.Kind, request.Kind) && optionally(a.Environment, request.EnvironmentID) && strings.Contains(subject(request), a.Contains)
}

func (a approval) String() string {
	return "a request" + clause(" of the kind %s", string(a.Kind)) + clause(" on %s", a.Environment) + clause(" containing %q", a.Contains) +
		", offering " + string(a.Decision)
}

func describeRequest(request thread.Approval) string {
	return fmt.Sprintf("a request of the kind %s on %s: %q, offering %s", request.Kind, request.EnvironmentID, subject(request), request.Choices)
}

func subject(request thread.Approval) string {
	parts := []string{request.Command}
	for _, change := range request.Changes {
		parts = append(parts, change.Path)
		for _, hunk := range change.Hunks {
			parts = append(parts, hunk.Diff)
		}
	}
	return strings.TrimSpace(strings.Join(append(parts, request.Reason), "\n"))
}

func (c command) fits(item thread.Item) bool {
	return optionally(c.Environment, item.EnvironmentID) && optionally(c.Status, string(item.Status)) &&
		optionally(number(c.ExitCode), number(item.Command.ExitCode)) &&
		strings.Contains(item.Command.Line, c.Contains) && strings.Contains(item.Text, c.Output)
}

func (c command) String() string {
	return "a command" + clause(" on %s", c.Environment) + clause(" containing %q", c.Contains) + clause(", %s", c.Status) +
		clause(", exit code %s", number(c.ExitCode)) + clause(", output containing %q", c.Output)
}

func describeCommand(item thread.Item) string {
	return fmt.Sprintf("a command on %s: %q, %s", item.EnvironmentID, item.Command.Line, item.Status) + clause(" (%s)", item.Error) +
		clause(", exit code %s", number(item.Command.ExitCode)) + clause(", output %q", item.Text)
}

func clause(format, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func number(n *int) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}
