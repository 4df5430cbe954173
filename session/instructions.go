package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// awaitPrimary gives a primary machine that is making its first connection a moment
// to do so. The first read of its AGENTS.md gets the rest of that moment.
func (t *turnContext) awaitPrimary(ctx context.Context) {
	t.primaryDeadline = time.Now().Add(t.session.host.patience.first)
	selections := t.Environments.Selections()
	if len(selections) == 0 || !t.IsPrimary(selections[0].EnvironmentID) || !settings.HasRules(selections[0]) {
		return
	}
	if env, _ := t.Manager.Environment(selections[0].EnvironmentID); env.Status().State == thread.Starting {
		ctx, cancel := context.WithDeadline(ctx, t.primaryDeadline)
		defer cancel()
		_, _ = env.Info(ctx) // the step reports a failure
	}
}

// requireInstructions holds back an action that the model chose without its machine's AGENTS.md.
// It asks the machine only if that had not answered when the step began.
func (st *stepContext) requireInstructions(ctx context.Context, action tool.Action) error {
	id := machineChangedBy(action)
	i := slices.IndexFunc(st.environments, func(s *stepEnvironment) bool { return s.EnvironmentID == id })
	if i < 0 || st.environments[i].instructed || !settings.HasRules(st.environments[i].Selection) {
		return nil
	}
	s := st.environments[i]
	s.lateRead.Do(func() { s.unseen = st.readGuidanceLate(ctx, s) })
	return s.unseen
}

// machineChangedBy returns the id of the machine that action may change, if there is one.
func machineChangedBy(action tool.Action) string {
	switch action := action.(type) {
	case tool.RunCommand:
		return action.Place.ID
	case tool.TypeInput:
		return action.Place.ID
	case tool.CopyFiles:
		return action.Place.ID
	case tool.EditFiles:
		return action.Place.ID
	case tool.CallMCP:
		if !action.ReadOnly {
			return action.EnvironmentID
		}
	}
	return ""
}

// readGuidanceLate reads a machine's instructions for the next step, and fails if they are news to the model.
func (st *stepContext) readGuidanceLate(ctx context.Context, s *stepEnvironment) error {
	t, id := st.turn, s.EnvironmentID
	place, err := st.place(ctx, id)
	if err != nil {
		return err
	}
	query := projectOnDisk(t.Environments, place)
	query.MaxBytes = t.Config.ProjectDocMaxBytes
	found, err := guidance.Find(ctx, query)
	if err != nil && (ctx.Err() != nil || s.env.Status().State != thread.Ready) {
		return s.unavailable(err)
	}

	st.caching.Lock() // other machines' calls may be here too
	state := t.session.guidanceCache.state(query.Origin(id))
	state.documents, state.answered = found.Documents, true
	st.caching.Unlock()

	if err != nil { // said once, or such a machine could never be used
		return fmt.Errorf("nothing was done: the AGENTS.md of %s could not be read (%w). Repeat the call to go on without it", id, err)
	}
	asTold := func(files []string) string {
		return t.session.secrets.Mask(history.Element("agents_md", strings.Join(files, "\n")))
	}
	if s.Mirror && asTold(fileElements(asLocal(found.Documents, place.Cwd, t), "environment", thread.LocalID)) == asTold(t.session.toldDocuments(thread.LocalID)) {
		return nil // the model has seen these very files
	}
	if len(found.Documents) > 0 && asTold(fileElements(found.Documents, "environment", id)) != asTold(t.session.toldDocuments(id)) {
		return fmt.Errorf("nothing was done: %s has an AGENTS.md that you had not seen. It follows; repeat the call if it is still right", id)
	}
	return nil
}
