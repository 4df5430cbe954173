package session

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
)

// maxOpenFiles is how many of the editor's open files are looked at.
const maxOpenFiles = 20

// An editorDescription is a thread.EditorView as the model is told it: names, and never content.
// The cursor is a topic of its own, since it moves more often than files are opened.
type editorDescription struct{ active, open string }

// editorBriefing returns what the model has not been told of the view that came with the turn's latest message.
func (t *turnContext) editorBriefing() []*model.Entry {
	if t.editor == nil {
		return nil
	}
	return slices.DeleteFunc([]*model.Entry{
		t.session.history.Brief("editor_open_files", t.editor.open, "None."),
		t.session.history.Brief("editor_active_file", t.editor.active, "None."),
	}, func(entry *model.Entry) bool { return entry == nil })
}

func (st *stepContext) describeEditor(ctx context.Context, view thread.EditorView) *editorDescription {
	ctx, cancel := context.WithTimeout(ctx, attachmentGrace) // a slow machine's files are left out
	defer cancel()
	refs := slices.Clone(view.Open[:min(len(view.Open), maxOpenFiles)])
	var active thread.Cursor
	if view.Active != nil {
		active = *view.Active
		refs = append(refs, active.FileRef)
		active.EnvironmentID = cmp.Or(active.EnvironmentID, thread.LocalID)
		active.URI = st.turn.ownCopy(active.EnvironmentID, active.URI)
	}
	byMachine := map[string][]machine.Path{}
	for _, ref := range refs {
		if id := cmp.Or(ref.EnvironmentID, thread.LocalID); ref.URI != "" {
			byMachine[id] = append(byMachine[id], st.turn.ownCopy(id, ref.URI))
		}
	}

	var described editorDescription
	var open []string
	for id, paths := range byMachine {
		place, files := st.lookAt(ctx, id, paths)
		for _, file := range files {
			name := history.Escape(fmt.Sprintf("%q on %s", file.Path.RelativeTo(place.Cwd), id))
			if active.URI == file.Path && active.EnvironmentID == id {
				described.active = name + describeCursor(active) + `. This is what the user means by "this file"; read it if you need it.`
			}
			if slices.ContainsFunc(place.Roots(), func(root machine.Path) bool { return root.Contains(file.Path) }) {
				open = append(open, name)
			}
		}
	}
	slices.Sort(open) // so that a change of tab is no news
	described.open = strings.Join(slices.Compact(open), "\n")
	return &described
}

// ownCopy returns the file in the turn's worktree that stands for one in the user's checkout, or else the file itself.
// A model that is pointed at the user's copy would edit that.
func (t *turnContext) ownCopy(environmentID string, file machine.Path) machine.Path {
	worktrees := t.hooks.worktrees()
	if environmentID != thread.LocalID || len(worktrees) == 0 || worktrees[0].Top.Contains(file) {
		return file
	}
	for _, w := range worktrees {
		if w.Origin.Contains(file) {
			copied := worktrees[0].Top.Resolve(file.RelativeTo(w.Origin))
			if _, err := os.Lstat(string(copied)); err == nil {
				return copied
			}
		}
	}
	return file
}

// lookAt returns those of a machine's files that the model may read. It waits for no connection.
func (st *stepContext) lookAt(ctx context.Context, id string, paths []machine.Path) (*envs.Place, []machine.File) {
	selected, err := st.environment(id)
	if err != nil || selected.state != thread.Ready {
		return nil, nil
	}
	place := selected.place
	files, err := selected.env.Files().Read(ctx, paths, 0, place.Profile)
	if err != nil {
		return nil, nil
	}
	return place, slices.DeleteFunc(files, func(file machine.File) bool { return file.Err != nil })
}

func describeCursor(c thread.Cursor) string {
	switch {
	case c.Line <= 0:
		return ""
	case c.EndLine >= c.Line:
		return fmt.Sprintf(", with lines %d-%d selected", c.Line, c.EndLine)
	}
	return fmt.Sprintf(", with the cursor on line %d", c.Line)
}
