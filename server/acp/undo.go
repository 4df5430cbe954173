package acp

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

// maxDiff is how much of a review /diff shows.
const maxDiff = 256 << 10

func (v *view) diff(ctx context.Context, argument string) (err error) {
	var review thread.Review
	switch argument {
	case "":
		review, err = v.session.Review(ctx, "")
	case "all":
		review, err = v.session.ReviewThread(ctx, false)
	default:
		err = thread.Errorf(thread.BadRequest, `/diff takes "all" or nothing`)
	}
	if err != nil {
		return err
	}
	var text strings.Builder
	if len(review.Changes)+len(review.Layout) == 0 {
		text.WriteString("There are no changes.\n")
	}
	for _, change := range review.Changes {
		fmt.Fprintf(&text, "[%s] %s\n", change.EnvironmentID, change.Describe())
		for _, hunk := range change.Hunks {
			if hunk.State == thread.Reverted {
				text.WriteString("(reverted)\n")
			}
			text.WriteString(hunk.Diff)
		}
	}
	for _, change := range review.Layout {
		fmt.Fprintln(&text, change.Describe())
	}
	for _, gap := range review.Gaps {
		fmt.Fprintln(&text, gap.Describe())
	}
	v.remark(fenced("diff", termtext.Shorten(text.String(), maxDiff)))
	return nil
}

// undo offers the earlier version of conflicted files by a second command, and not by a
// permission request, which a client may be set to grant without asking.
func (v *view) undo(ctx context.Context, argument string) error {
	var turnID string
	var overwrite []thread.FileRef
	if argument != "" {
		last := v.lastUndo.Load()
		if argument != "overwrite" || last == nil || len(last.Conflicts) == 0 {
			return thread.Errorf(thread.BadRequest, `/undo takes nothing or, right after it has met a conflict, "overwrite"`)
		}
		turnID, overwrite = last.TurnID, last.InConflict()
	}
	undo, err := v.session.Undo(ctx, turnID, overwrite)
	if err != nil {
		return err
	}
	v.lastUndo.Store(&undo)
	v.attachment.Flush(ctx) // the summary comes as an item
	if len(undo.Conflicts) > 0 {
		v.remark("`/undo overwrite` gives the files in conflict their earlier version, in place of what they hold now.")
	}
	return nil
}

func (v *view) redo(ctx context.Context, _ string) error {
	v.lastUndo.Store(nil)
	_, err := v.session.Redo(ctx)
	v.attachment.Flush(ctx)
	return err
}

// rewind lists the user's messages or, given the number of one, goes back to before it.
func (v *view) rewind(ctx context.Context, argument string) error {
	page, err := v.agent.host.Read(string(v.id), "", maxReplayed)
	if err != nil {
		return err
	}
	messages := page.Messages()
	if len(messages) == 0 {
		return thread.Errorf(thread.NotFound, "this thread has no message to rewind to")
	}
	if argument == "" {
		var list strings.Builder
		for i, message := range messages {
			fmt.Fprintf(&list, "%3d  %s\n", i+1, message.Gist())
		}
		v.remark("`/rewind N` returns the files and the conversation to before one of your messages:\n" + fenced("", list.String()))
		return nil
	}
	n, err := strconv.Atoi(argument)
	if err != nil || n < 1 || n > len(messages) {
		return thread.Errorf(thread.BadRequest, "/rewind takes a number from 1 to %d; without one it lists your messages", len(messages))
	}
	v.lastUndo.Store(nil)
	input, _, err := v.session.Rewind(ctx, messages[n-1].ID)
	v.attachment.Flush(ctx)
	if err != nil {
		return err
	}
	v.remark("The agent has forgotten this message of yours, and all after it:\n" + fenced("", thread.Draft(input)))
	return nil
}
