package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/gate"
)

const (
	// maxOutput is how much output a tool call shows. Every update repeats all of it.
	maxOutput = 8 << 10
	maxTitle  = 120
)

func isAction(item thread.Item) bool {
	return item.Type == thread.CommandRun || item.Type == thread.FileChanges || item.Type == thread.ToolUse
}

func isLocal(environmentID string) bool {
	return environmentID == "" || environmentID == thread.LocalID
}

func startCall(item thread.Item) sdk.SessionUpdate {
	return sdk.StartToolCall(sdk.ToolCallId(item.ID), titleOf(item),
		sdk.WithStartKind(kindOf(item)), sdk.WithStartStatus(statusOf(item)),
		sdk.WithStartContent(contentOf(item)), sdk.WithStartLocations(locationsOf(item.Changes)))
}

func updateCall(item thread.Item) sdk.SessionUpdate {
	return sdk.UpdateToolCall(sdk.ToolCallId(item.ID), sdk.WithUpdateTitle(titleOf(item)), sdk.WithUpdateStatus(statusOf(item)),
		sdk.WithUpdateContent(contentOf(item)), sdk.WithUpdateLocations(locationsOf(item.Changes)))
}

func titleOf(item thread.Item) string {
	switch {
	case item.Command != nil && item.Command.Detached:
		return title(item.EnvironmentID, "(detached) "+item.Command.Line)
	case item.Command != nil:
		return title(item.EnvironmentID, item.Command.Line)
	case item.Tool != nil:
		return title(item.EnvironmentID, item.Tool.Title)
	}
	var paths []string
	for _, change := range item.Changes {
		paths = append(paths, change.Path)
	}
	return title(item.EnvironmentID, "Edit "+cmp.Or(strings.Join(paths, ", "), "files"))
}

// title is one short line that begins with the machine.
func title(environmentID, text string) string {
	if line := []rune(strings.Join(strings.Fields(text), " ")); len(line) > maxTitle {
		text = string(line[:maxTitle-1]) + "…"
	} else {
		text = string(line)
	}
	if environmentID == "" {
		return text
	}
	return "[" + environmentID + "] " + text
}

func kindOf(item thread.Item) sdk.ToolKind {
	switch {
	case item.Type == thread.CommandRun:
		return sdk.ToolKindExecute
	case item.Type == thread.FileChanges:
		return sdk.ToolKindEdit
	case item.Tool != nil && (item.Tool.Name == "read_file" || item.Tool.Name == "view_image"):
		return sdk.ToolKindRead
	case item.Tool != nil && (item.Tool.Name == "web_fetch" || item.Tool.Name == "web_search"):
		return sdk.ToolKindFetch
	}
	return sdk.ToolKindOther
}

func statusOf(item thread.Item) sdk.ToolCallStatus {
	switch {
	case item.Status == thread.Completed:
		return sdk.ToolCallStatusCompleted
	case item.Status != thread.Running:
		return sdk.ToolCallStatusFailed
	case item.Command != nil && item.Command.TerminalID == 0:
		return sdk.ToolCallStatusPending
	}
	return sdk.ToolCallStatusInProgress
}

// contentOf gives output as plain text. A client's terminal would run the
// command itself, outside the sandbox and on the client's machine.
func contentOf(item thread.Item) []sdk.ToolCallContent {
	text := termtext.Shorten(item.Text, maxOutput)
	if command := item.Command; command != nil && command.ExitCode != nil && *command.ExitCode != 0 {
		text = fmt.Sprintf("%s\n[exit %d]", strings.TrimSuffix(text, "\n"), *command.ExitCode)
	}
	if item.Type == thread.CommandRun {
		return appendFenced(appendFenced(appendFenced(nil, "", text), "", item.Error), "", namesOf(item.Changes))
	}
	return appendFenced(appendFenced(diffsOf(item.Changes), "", text), "", item.Error)
}

// namesOf lists the files that a command changed, since locations leave out remote and deleted ones.
func namesOf(changes []thread.FileChange) string {
	var names strings.Builder
	for _, change := range changes {
		fmt.Fprintln(&names, change.Describe())
	}
	return termtext.Shorten(names.String(), maxOutput)
}

// latestOutput keeps the end of live output, and of a line that was redrawn its last form.
func latestOutput(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text[max(0, len(text)-maxOutput):]) {
		kept.WriteString(line[strings.LastIndexByte(strings.TrimRight(line, "\r\n"), '\r')+1:])
	}
	return strings.ToValidUTF8(kept.String(), "")
}

func appendFenced(content []sdk.ToolCallContent, language, text string) []sdk.ToolCallContent {
	if strings.TrimSpace(text) == "" {
		return content
	}
	return append(content, sdk.ToolContent(sdk.TextBlock(fenced(language, text))))
}

// fenced keeps text from being read as Markdown, with a fence that nothing in it can close.
func fenced(language, text string) string {
	longest, run := 2, 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + language + "\n" + strings.TrimSuffix(text, "\n") + "\n" + fence
}

func diffsOf(changes []thread.FileChange) (diffs []sdk.ToolCallContent) {
	for _, change := range changes {
		// A client would take a bare path for its own machine's.
		path := string(change.URI)
		if !isLocal(change.EnvironmentID) {
			path = change.EnvironmentID + ":" + path
		}
		before, after := change.Before, change.After
		if before == "" && after == "" {
			before, after = sidesOf(change.Hunks)
		}
		if change.MovedFrom != "" {
			diffs = appendFenced(diffs, "", "move "+change.MovedFrom+" to "+change.Path)
		}
		switch change.Kind {
		case thread.Added:
			diffs = append(diffs, sdk.ToolDiffContent(path, after))
		case thread.Deleted:
			diffs = append(appendFenced(diffs, "", "delete "+change.Path), sdk.ToolDiffContent(path, "", before))
		default:
			diffs = append(diffs, sdk.ToolDiffContent(path, after, before))
		}
	}
	return diffs
}

// sidesOf rebuilds the changed parts of a file, where its whole text is not at hand.
func sidesOf(hunks []thread.Hunk) (before, after string) {
	var old, current strings.Builder
	for _, hunk := range hunks {
		for line := range strings.Lines(hunk.Diff) {
			if line[0] == ' ' || line[0] == '-' {
				old.WriteString(line[1:])
			}
			if line[0] == ' ' || line[0] == '+' {
				current.WriteString(line[1:])
			}
		}
	}
	return old.String(), current.String()
}

// locationsOf lists only local files, which are all that a client can open.
func locationsOf(changes []thread.FileChange) (locations []sdk.ToolCallLocation) {
	for _, change := range changes {
		if isLocal(change.EnvironmentID) && change.Kind != thread.Deleted {
			location := sdk.ToolCallLocation{Path: string(change.URI)}
			if len(change.Hunks) > 0 {
				location.Line = new(int64(change.Hunks[0].NewStart))
			}
			locations = append(locations, location)
		}
	}
	return locations
}

// Approve implements gate.Asker.
func (a *agent) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	request := sdk.RequestPermissionRequest{SessionId: sdk.SessionId(approval.ThreadID), ToolCall: askedCall(approval)}
	for i, option := range approval.Options {
		request.Options = append(request.Options, sdk.PermissionOption{OptionId: sdk.PermissionOptionId(strconv.Itoa(i)), Kind: sdk.PermissionOptionKindAllowOnce, Name: option})
	}
	for _, decision := range approval.Choices {
		if approval.Kind != thread.Question || decision != thread.Accept {
			request.Options = append(request.Options, optionOf(decision, approval))
		}
	}
	response, err := call[sdk.RequestPermissionResponse](ctx, a.conn, sdk.ClientMethodSessionRequestPermission, request)
	switch outcome := response.Outcome; {
	case errors.Is(err, rpc.ErrClosed):
		return thread.Answer{}, gate.ErrClientGone
	case err != nil:
		return thread.Answer{}, err
	case outcome.Cancelled != nil:
		return thread.Answer{Decision: thread.Cancel}, nil
	case outcome.Selected != nil && outcome.Selected.Outcome == "selected":
		if i, err := strconv.Atoi(string(outcome.Selected.OptionId)); err == nil && i >= 0 && i < len(approval.Options) {
			return thread.Answer{Decision: thread.Accept, Feedback: approval.Options[i]}, nil
		}
		return thread.Answer{Decision: thread.Decision(outcome.Selected.OptionId)}, nil
	}
	return thread.Answer{Decision: thread.Decline}, nil
}

func askedCall(approval thread.Approval) sdk.ToolCallUpdate {
	where := approval.EnvironmentID
	if approval.Cwd != "" {
		where += ":" + string(approval.Cwd)
	}
	content := appendFenced(nil, "sh", approval.Command)
	content = append(content, diffsOf(approval.Changes)...)
	if approval.Kind != thread.Question {
		content = appendFenced(content, "", strings.TrimSpace("On "+where+"\n"+approval.Reason))
	}
	return sdk.ToolCallUpdate{
		ToolCallId: sdk.ToolCallId(cmp.Or(approval.ItemID, approval.ID)),
		Title:      sdk.PatchSet(title(approval.EnvironmentID, approval.Title+" "+approval.Command)),
		Content:    sdk.PatchSet(content),
	}
}

func optionOf(decision thread.Decision, approval thread.Approval) sdk.PermissionOption {
	option := sdk.PermissionOption{OptionId: sdk.PermissionOptionId(decision)}
	switch decision {
	case thread.Accept:
		option.Kind, option.Name = sdk.PermissionOptionKindAllowOnce, "Allow"
	case thread.AcceptForThread:
		option.Kind, option.Name = sdk.PermissionOptionKindAllowAlways, "Allow for this thread"
	case thread.AcceptAlways:
		option.Kind, option.Name = sdk.PermissionOptionKindAllowAlways, strings.TrimSuffix("Always: "+approval.Rule, ": ")
	case thread.Cancel:
		option.Kind, option.Name = sdk.PermissionOptionKindRejectOnce, "Reject and stop"
	default:
		option.Kind, option.Name = sdk.PermissionOptionKindRejectOnce, "Reject"
	}
	return option
}
