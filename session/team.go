package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

const (
	// maxSubagents is how many a turn may start in all. A subagent can start none.
	maxSubagents = 32
	maxAgentName = 64
	// minTeamWindow is the least context, in tokens, of a model that is offered subagents.
	minTeamWindow = 32_000
)

// A team is the subagents of one turn: the tool.Agents.
type team struct {
	turn  *turnContext
	kinds func() []guidance.Agent

	mu       sync.Mutex // guards the rest
	members  []*subagent
	working  map[*subagent]int // how many turns of each have yet to end
	untold   []*model.Entry
	finished chan struct{} // closed and replaced when one ends
}

func newTeam(t *turnContext) *team {
	return &team{turn: t, working: map[*subagent]int{}, finished: make(chan struct{}), kinds: sync.OnceValue(t.findAgentKinds)}
}

func (t *turnContext) findAgentKinds() []guidance.Agent {
	host := t.session.host
	info, _ := host.own.Info(context.Background()) // this machine always answers
	kinds, warnings := guidance.FindAgents(t.Workspace, info.Home, machine.Path(host.dirs.Config))
	for _, warning := range warnings {
		t.session.warn(warning)
	}
	return kinds
}

// isOffered reports whether the model can start subagents.
func (tm *team) isOffered() bool {
	t := tm.turn
	return t.session.subagent == nil && t.Config.Agents.MaxThreads > 0 && len(t.Settings.Environments) > 0 && t.window().Tokens >= minTeamWindow
}

// describeKinds lists those that the user has defined. The tool itself names the explorer.
func (tm *team) describeKinds() string {
	if !tm.isOffered() {
		return ""
	}
	var lines []string
	room := maxDescriptions
	for _, kind := range tm.kinds() {
		if line := "- " + history.Escape(kind.Name); kind.Instructions != guidance.Explorer().Instructions {
			if room -= len(kind.Description); room >= 0 {
				line += ": " + history.Escape(kind.Description)
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func (tm *team) kind(name string) (guidance.Agent, error) {
	var names []string
	for _, kind := range tm.kinds() {
		if names = append(names, kind.Name); strings.EqualFold(kind.Name, name) {
			return kind, nil
		}
	}
	// Models bring these names along from other agents.
	switch strings.ToLower(name) {
	case "", "default", "worker", "general-purpose":
		return guidance.Agent{}, nil
	case "explore":
		return guidance.Explorer(), nil
	}
	return guidance.Agent{}, fmt.Errorf("there is no agent_type %q; leave it out, or use one of: %s", name, strings.Join(names, ", "))
}

func (tm *team) Prepare(_ context.Context, request tool.SpawnRequest) (action tool.SpawnAgent, start func(context.Context, *feed.Item) (string, error), _ error) {
	t := tm.turn
	kind, err := tm.kind(request.Kind)
	if err = errors.Join(err, tm.checkRoom(request)); err != nil {
		return action, nil, err
	}
	d := settings.Delegation{EnvironmentID: request.EnvironmentID, ReadOnly: kind.ReadOnly, Model: request.Model}
	// A file may have been written for another provider, as with "sonnet".
	if family, _, _ := strings.Cut(t.Settings.Model, "-"); d.Model == "" && strings.HasPrefix(kind.Model, family+"-") {
		d.Model = kind.Model
	}
	if t.Catalog.Info(cmp.Or(d.Model, t.Settings.Model)).CheckEffort(kind.Effort) == nil {
		d.Effort = kind.Effort
	}
	action = tool.SpawnAgent{Name: request.Name, EnvironmentID: request.EnvironmentID, Worktree: request.Worktree || kind.Worktree}
	if action.Worktree {
		if primary, _ := t.PrimaryID(); cmp.Or(d.EnvironmentID, primary) != thread.LocalID {
			return action, nil, fmt.Errorf("a worktree is made on local only, and this subagent would work on %s", cmp.Or(d.EnvironmentID, primary))
		}
		d.EnvironmentID = thread.LocalID
	}
	v, err := t.Delegate(t.Environments.Selections(), d)
	return action, func(ctx context.Context, item *feed.Item) (text string, err error) {
		id, text := thread.NewID(), "It has started."
		if action.Worktree {
			if v, err = t.session.host.intoWorktree(ctx, id, v); err != nil {
				return "", err
			}
			text += " Its worktree starts from HEAD, without your uncommitted changes."
		}
		a, err := tm.hire(id, request.Name, kind, v)
		if err != nil {
			return "", err
		}
		return text, tm.assign(a, request.Message, item)
	}, err
}

func (tm *team) checkRoom(request tool.SpawnRequest) error {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	switch name := request.Name; {
	case strings.TrimSpace(name) == "" || len(name) > maxAgentName || termtext.Visible(name) != name || strings.ContainsAny(name, "\n\t"):
		return fmt.Errorf("task_name must be one plain line of at most %d bytes", maxAgentName)
	case strings.TrimSpace(request.Message) == "":
		return errors.New("message is empty")
	case slices.ContainsFunc(tm.members, func(a *subagent) bool { return a.name == name }):
		return fmt.Errorf("there is a subagent named %q already; choose another name, or use message_agent", name)
	case len(tm.members) == maxSubagents:
		return fmt.Errorf("a turn can start at most %d subagents", maxSubagents)
	}
	return tm.checkWorkingLocked()
}

func (tm *team) checkWorkingLocked() error {
	if most := tm.turn.Config.Agents.MaxThreads; len(tm.working) >= most {
		return fmt.Errorf("%d subagents are at work, which is the limit; call wait_agent first", most)
	}
	return nil
}

func (tm *team) hire(id, name string, kind guidance.Agent, v settings.Version) (*subagent, error) {
	a, err := tm.turn.newSubagent(id, name, kind, v)
	tm.mu.Lock()
	defer tm.mu.Unlock()
	tm.members = append(tm.members, a)
	return a, err
}

// assign gives a subagent work whose answer goes to the model.
func (tm *team) assign(a *subagent, message string, item *feed.Item) error {
	tm.turn.session.hasSubagents.Store(true)
	tm.mu.Lock()
	tm.working[a]++
	tm.mu.Unlock()
	err := a.assign(message, &assignment{item: item, done: func(answer string, outcome thread.Outcome) {
		tm.ended(a, a.answerEntry(answer, outcome))
	}}, nil)
	if err != nil {
		tm.ended(a)
	}
	return err
}

func (tm *team) ended(a *subagent, news ...*model.Entry) {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	if tm.working[a]--; tm.working[a] == 0 {
		delete(tm.working, a)
	}
	tm.untold = append(tm.untold, news...)
	close(tm.finished)
	tm.finished = make(chan struct{})
}

func (tm *team) member(name string) (*subagent, error) {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	if i := slices.IndexFunc(tm.members, func(a *subagent) bool { return a.name == name }); i >= 0 {
		return tm.members[i], nil
	}
	return nil, fmt.Errorf("this turn has no subagent named %q; those of earlier turns have ended", name)
}

func (tm *team) Tell(name, message string, item *feed.Item) (took bool, _ error) {
	a, err := tm.member(name)
	if err != nil || a.join(message) {
		return false, err
	}
	tm.mu.Lock()
	if tm.working[a] == 0 {
		err = tm.checkWorkingLocked()
	}
	tm.mu.Unlock()
	if err == nil {
		err = tm.assign(a, message, item)
	}
	return err == nil, err
}

func (tm *team) Stop(name string) error {
	a, err := tm.member(name)
	if err == nil {
		a.session.Interrupt()
		tm.await(tm.turn.Ctx, nil, func() bool { return tm.working[a] == 0 })
	}
	return err
}

// await returns once a condition holds, which is checked under the lock, or ctx has ended, or the user has steered.
func (tm *team) await(ctx context.Context, steered <-chan struct{}, holds func() bool) {
	for {
		tm.mu.Lock()
		held, finished := holds(), tm.finished
		tm.mu.Unlock()
		if held {
			return
		}
		select {
		case <-finished:
		case <-steered:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (tm *team) Wait(ctx context.Context, timeout time.Duration, steered <-chan struct{}) (string, error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	tm.await(waiting, steered, func() bool { return len(tm.untold) > 0 || len(tm.working) == 0 })
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	var lines, working []string
	for _, entry := range tm.news() {
		lines = append(lines, entry.Text)
	}
	tm.mu.Lock()
	defer tm.mu.Unlock()
	for _, a := range tm.members {
		if tm.working[a] > 0 {
			working = append(working, a.name)
		}
	}
	return strings.Join(append(lines, "Still at work: "+cmp.Or(strings.Join(working, ", "), "none")+"."), "\n"), nil
}

func (tm *team) PlanApply(ctx context.Context, call *tool.Call, name string) (tool.Plan, error) {
	a, err := tm.member(name)
	if err != nil {
		return tool.Plan{}, err
	}
	tm.mu.Lock()
	busy := tm.working[a] > 0
	tm.mu.Unlock()
	if !a.inWorktree || busy {
		return tool.Plan{}, fmt.Errorf("%s has no worktree, or is still at work", name)
	}
	w, err := tm.turn.session.host.worktrees.Open(a.session.id)
	if err != nil {
		return tool.Plan{}, err
	}
	place, err := call.Step.Place(ctx, thread.LocalID)
	if err != nil {
		return tool.Plan{}, err
	}
	return planApply(ctx, call, place, w, false)
}

// news returns the answers that the model has yet to get.
func (tm *team) news() (entries []*model.Entry) {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	entries, tm.untold = tm.untold, nil
	return entries
}

// hasMore is for a model that has given its answer. It waits for the subagents, and reports whether the turn has to go on.
func (tm *team) hasMore(ctx context.Context) (more bool) {
	tm.await(ctx, tm.turn.inbox.waiting(), func() bool {
		more = len(tm.untold)+len(tm.working) > 0
		return len(tm.working) == 0
	})
	return more
}

// dismiss ends the subagents and their commands.
func (tm *team) dismiss() {
	tm.mu.Lock()
	members := slices.Clone(tm.members)
	tm.mu.Unlock()
	var closing sync.WaitGroup
	defer closing.Wait()
	s := tm.turn.session
	for _, a := range members {
		closing.Go(func() {
			if a.session.Close(); !a.inWorktree {
				return
			}
			if notice := s.host.dropWorktree(a.session.id); notice != "" {
				s.warn(fmt.Sprintf("%s To bring them back: agent-sidecar worktree apply --thread %s", notice, a.session.id))
			}
		})
	}
}
