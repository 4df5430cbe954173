package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/review"
)

const (
	// diagnosticsSettle is how long the editor may wait for its language servers,
	// and diagnosticsGrace how much longer it may take to answer.
	diagnosticsSettle = 500 * time.Millisecond
	diagnosticsGrace  = 2 * time.Second
	maxDiagnostics    = 20
	// DiagnosticsOpening is the further wait for a file that the editor first has to open.
	DiagnosticsOpening = 4 * time.Second
)

// A diagnosis is what was wrong in the files that a step edits, before it did.
// Edits run alone, so it needs no lock.
type diagnosis struct {
	names  map[machine.Path]string
	before map[thread.Diagnostic]int // without lines, which edits shift
	// givenUp is set for the rest of the turn once the editor has failed to answer.
	givenUp bool
}

func (t *turnContext) diagnose(ctx context.Context, paths []machine.Path, settle time.Duration) []thread.Diagnostic {
	editor, capable := t.session.top().latestClient(func(c Client) bool { return c.Diagnostics != nil })
	if !capable || t.diagnosis.givenUp || len(paths) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settle+DiagnosticsOpening+diagnosticsGrace)
	defer cancel()
	editor.Flush(ctx) // so that it knows which files have changed
	found, err := editor.client.Diagnostics(ctx, paths, settle)
	t.diagnosis.givenUp = err != nil
	return found
}

// expectDiagnostics notes the problems in files that are about to be edited.
func (t *turnContext) expectDiagnostics(ctx context.Context, origin review.Origin, set patch.Set) {
	d := &t.diagnosis
	if origin.EnvironmentID != thread.LocalID {
		return
	}
	if d.names == nil {
		d.names, d.before = map[machine.Path]string{}, map[thread.Diagnostic]int{}
	}
	var paths []machine.Path
	for _, edit := range set {
		if path := origin.Known(edit.Path()); edit.After != nil && d.names[path] == "" {
			if d.names[path] = origin.Name(edit.Path()); edit.Before != nil { // a new file has no problems yet
				paths = append(paths, path)
			}
		}
	}
	for _, found := range t.diagnose(ctx, paths, 0) {
		found.Line = 0
		d.before[found]++
	}
}

// newDiagnostics lists the errors and warnings that the last step's edits brought in.
func (t *turnContext) newDiagnostics(ctx context.Context) (lines []string) {
	names, before := t.diagnosis.names, t.diagnosis.before
	t.diagnosis.names, t.diagnosis.before = nil, nil
	for _, found := range t.diagnose(ctx, slices.Sorted(maps.Keys(names)), diagnosticsSettle) {
		line := found.Line
		found.Line = 0
		if before[found]--; before[found] < 0 && names[found.URI] != "" && (found.Severity == "error" || found.Severity == "warning") {
			lines = append(lines, fmt.Sprintf("%s:%d: %s: %s", names[found.URI], line, found.Severity, patch.Clip(found.Message, 500)))
		}
	}
	if len(lines) > maxDiagnostics {
		lines = append(lines[:maxDiagnostics], fmt.Sprintf("and %d more", len(lines)-maxDiagnostics))
	}
	return lines
}
