package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/review"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/tool"
)

const (
	// checkpointWait bounds the wait for a checkpoint from a machine that is alive.
	checkpointWait = 2 * time.Minute
	// checkpointSlack is generous, since a checkpoint that is given up cannot be had again.
	checkpointSlack = 2 * time.Second
)

// Why a turn's review may lack some of what its commands changed.
const (
	gapLost     = "the record of what a command changed never arrived"
	gapCrash    = "the sidecar stopped while a command was running"
	gapOutlived = "a command left a process running in the background"
	gapLeft     = "a command was still running when the turn ended"
	gapLate     = "a command and another edit changed it at the same moment"
	gapUnsaved  = "what a command changed could not be saved"
)

// Why a change is stored, but not reverted unasked.
const (
	doubtContested = "it may not be this thread's change: another thread's command was running too"
	doubtUnawaited = "it may not be the agent's change: it was made while a command ran in the background"
)

// checkpoints follows what a thread's commands change, so that review and undo cover it.
type checkpoints struct {
	prepared  sync.Map // of indexedRoot
	takebacks takebacks

	mu       sync.Mutex // guards machines, and the state of each
	machines map[envs.Environment]*watchedMachine
}

type indexedRoot struct {
	env  envs.Environment
	root machine.Path
}

// A watchedMachine is one thread's commands on one machine. The machine reports their changes together.
type watchedMachine struct {
	session *Session
	env     envs.Environment

	beginning sync.Mutex   // is held while a call begins to wait on a command
	saves     sync.RWMutex // is held for reading while a save is on its way there

	// The lock of checkpoints guards these.
	turnID  string // the latest that has watched a command here
	running []*watchedCommand
	latest  *watchedCommand // it may have left a process behind
	// unstopped means that the machine was not reached at the end of that turn. It
	// may be watching still, and so take the user's changes for ours.
	unstopped bool

	// The lock of edits guards these.
	order       editOrder
	unreached   bool // when it was last asked to recover a loss
	resolvedCwd map[machine.Path]machine.Path
}

// prepareIndexes has each ready machine index its roots, before the first command needs that.
func (st *stepContext) prepareIndexes() {
	s := st.turn.session
	for _, selected := range st.environments {
		if selected.state != thread.Ready {
			continue
		}
		roots := slices.DeleteFunc(selected.place.Roots(), func(root machine.Path) bool {
			_, prepared := s.checkpoints.prepared.LoadOrStore(indexedRoot{selected.env, root}, true)
			return prepared
		})
		if len(roots) > 0 {
			selected.env.Tree().Prepare(s.ctx, roots, selected.place.Profile.Hidden())
		}
		if selected.EnvironmentID == thread.LocalID && slices.Contains(roots, selected.place.Cwd) {
			st.turn.hashAhead(selected.env, selected.place)
		}
	}
}

func (c *checkpoints) all() []*watchedMachine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.machines))
}

func (s *Session) watchedMachine(env envs.Environment) *watchedMachine {
	c := &s.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.machines == nil {
		c.machines = map[envs.Environment]*watchedMachine{}
	}
	if c.machines[env] == nil {
		c.machines[env] = &watchedMachine{session: s, env: env, resolvedCwd: map[machine.Path]machine.Path{}}
	}
	return c.machines[env]
}

// watchCommand is tool.Call.Watch.
func (t *turnContext) watchCommand(ctx context.Context, grant tool.Grant, action tool.RunCommand) (terminal.Changes, error) {
	isSubagents := t.owner != t
	t = t.owner
	m := t.session.watchedMachine(grant.Env)
	m.beginning.Lock()
	defer m.beginning.Unlock()
	if err := m.beginWait(ctx, t.Ref.TurnID); err != nil {
		return nil, err
	}
	c := &watchedCommand{
		machine: m, place: action.Place, profile: grant.Profile, named: namedFiles(action),
		turnID: t.Ref.TurnID, isSubagents: isSubagents, isHook: action.IsHook, watched: true, awaited: true, since: m.order.now(),
	}
	m.update(func() { m.running, m.latest = append(m.running, c), c })
	return c, nil
}

// namedFiles returns the files that a script plainly writes or removes.
func namedFiles(action tool.RunCommand) (paths []machine.Path) {
	here := *action.Place
	here.Cwd = action.Cwd
	for _, write := range policy.Analyze([]string{action.Shell, "-c", action.Script}, here.Info.Shell.Path).Writes() {
		paths = append(paths, here.Resolve(write.Name))
	}
	return paths
}

func (m *watchedMachine) update(change func()) {
	m.session.checkpoints.mu.Lock()
	defer m.session.checkpoints.mu.Unlock()
	change()
}

// beginWait gives all further changes to a turn, and keeps the earlier ones apart from those of the call that
// is about to wait. It drops those that were seen since the last turn ended.
func (m *watchedMachine) beginWait(ctx context.Context, turnID string) error {
	m.session.recoverLosses(ctx, m.env)
	if m.awaited() == nil {
		m.catchUp(ctx)
	}
	var unstopped bool
	if m.update(func() { unstopped = m.unstopped }); unstopped {
		if _, err := m.env.Tree().Checkpoint(ctx, m.session.id, true); err != nil {
			return err
		}
	}
	m.update(func() { m.turnID, m.unstopped = turnID, false })
	return nil
}

// watched returns the running commands whose changes the machine is following.
func (m *watchedMachine) watched() (commands []*watchedCommand) {
	m.update(func() {
		commands = slices.DeleteFunc(slices.Clone(m.running), func(c *watchedCommand) bool { return !c.watched })
	})
	return commands
}

// awaited returns a running command that a call is waiting on, or nil.
func (m *watchedMachine) awaited() (command *watchedCommand) {
	m.update(func() {
		if i := slices.IndexFunc(m.running, func(c *watchedCommand) bool { return c.awaited }); i >= 0 {
			command = m.running[i]
		}
	})
	return command
}

// catchUp records what the running commands have changed so far. It asks the machine only if there are any.
func (m *watchedMachine) catchUp(ctx context.Context) {
	if commands := m.watched(); len(commands) > 0 {
		cmp.Or(m.awaited(), commands[len(commands)-1]).catchUp(ctx)
	}
}

// stopWatching records the last changes of the turn's commands. What they do from now on belongs to no turn.
func (t *turnContext) stopWatching() {
	slack := checkpointSlack
	if t.Ctx.Err() != nil {
		slack = envs.GenerousSlack // the user is waiting
	}
	var stopping sync.WaitGroup
	for _, m := range t.session.checkpoints.all() {
		stopping.Go(func() { m.stop(t.Ctx, t.Ref.TurnID, slack) })
	}
	stopping.Wait()
}

func (m *watchedMachine) stop(ctx context.Context, turnID string, slack time.Duration) {
	reached := true
	if commands := m.watched(); len(commands) > 0 {
		reached = cmp.Or(m.awaited(), commands[len(commands)-1]).takeCheckpoint(ctx, true, slack)
	}
	for _, c := range m.watched() {
		if reached && (ctx.Err() == nil || c.turnID != turnID) { // an interrupt ends the turn's own commands
			c.missed(gapLeft)
		}
	}
	m.update(func() {
		m.unstopped = m.unstopped || !reached
		for _, c := range m.running {
			c.watched, c.awaited = false, false
		}
	})
}

// A watchedCommand is a command that can write: the terminal.Changes of its terminal.
type watchedCommand struct {
	machine *watchedMachine
	place   *envs.Place
	profile sandbox.Profile
	named   []machine.Path // the files that its script plainly writes
	turnID  string         // that started it
	// isSubagents means that a subagent's turns wait on it, all within that turn.
	isSubagents bool
	isHook      bool
	since       int64 // when it started, by the machine's editOrder

	// The lock of checkpoints guards these.
	watched bool
	// awaited means that a call is waiting on it. What changes at other times is as likely the user's work.
	awaited       bool
	shown, untold fileList // for its item, and for the model
}

// likelyAuthor returns the command under which the changes that came with c's checkpoint are shown. The machine cannot
// tell whose they are, but most hooks write nothing, and they often end while another call's command is at work.
func (c *watchedCommand) likelyAuthor() (author *watchedCommand) {
	author = c
	c.machine.update(func() {
		isAtWork := func(other *watchedCommand) bool { return other.awaited && !other.isHook }
		if i := slices.IndexFunc(c.machine.running, isAtWork); c.isHook && i >= 0 {
			author = c.machine.running[i]
		}
	})
	return author
}

func (c *watchedCommand) Watch() *machine.Watch {
	// An approval lifts the sandbox for the command, and not for what is stored and told of it.
	hidden := c.place.Profile.Hidden()
	var turnID string
	c.machine.update(func() { turnID = c.machine.turnID })
	return &machine.Watch{Owner: c.machine.session.id, Turn: turnID, Roots: c.place.Roots(), Hidden: hidden, Named: c.named}
}

func (c *watchedCommand) Await(ctx context.Context, turnID string) error {
	if c.isSubagents {
		turnID = c.turnID
	}
	m := c.machine
	m.beginning.Lock()
	defer m.beginning.Unlock()
	if err := m.beginWait(ctx, turnID); err != nil {
		return err
	}
	var unwatched bool
	if m.update(func() { c.awaited, unwatched = true, !c.watched && slices.Contains(m.running, c) }); !unwatched {
		return nil
	}
	// Marked first: the machine may have heard even if its answer is lost.
	m.update(func() {
		for _, running := range m.running {
			running.watched = true
		}
	})
	if err := m.env.Tree().Watch(ctx, *c.Watch(), c.profile); err != nil {
		m.update(func() { c.awaited = false })
		c.lose()
		return fmt.Errorf("its changes could not be watched for undo: %w", err)
	}
	return nil
}

func (c *watchedCommand) EndWait(ctx context.Context) {
	c.catchUp(ctx)
	if ctx.Err() == nil { // or else the changes of this wait are still to come
		c.machine.update(func() { c.awaited = false })
	}
}

func (c *watchedCommand) catchUp(ctx context.Context) {
	// After an interrupt, or on a broken link, the changes come with the exit or at the end of the turn.
	if ctx.Err() == nil && c.machine.env.Status().State == thread.Ready && slices.Contains(c.machine.watched(), c) {
		c.takeCheckpoint(ctx, false, checkpointSlack)
	}
}

// takeCheckpoint outlasts an interrupt, because the machine reports each change only once.
func (c *watchedCommand) takeCheckpoint(ctx context.Context, stop bool, slack time.Duration) (reached bool) {
	m := c.machine
	m.awaitSaves()
	ctx, cancel := envs.UntilStall(context.WithoutCancel(ctx), m.env, checkpointWait, slack)
	defer cancel()
	checkpoint, err := m.env.Tree().Checkpoint(ctx, m.session.id, stop)
	if err != nil {
		m.session.host.log.Warn("no checkpoint", "thread", m.session.id, "environment", m.env.ID(), "error", err)
		c.lose()
		return false
	}
	c.record(checkpoint)
	return true
}

func (c *watchedCommand) Exited(checkpoint machine.Checkpoint) {
	c.record(checkpoint)
	c.Forget()
}

func (c *watchedCommand) Lost() {
	c.lose()
	c.Forget()
}

func (c *watchedCommand) Outlived() { c.missed(gapOutlived) }

func (c *watchedCommand) Forget() {
	m := c.machine
	m.update(func() {
		m.running = slices.DeleteFunc(m.running, func(other *watchedCommand) bool { return other == c })
	})
}

// missed names the command's roots as not covered, if it was being watched.
func (c *watchedCommand) missed(reason string) {
	c.record(machine.Checkpoint{Gaps: c.rootGaps(reason)})
}

// lose is missed for a checkpoint that the machine may yet recover.
func (c *watchedCommand) lose() {
	m, gaps := c.machine, c.rootGaps(gapLost)
	var loss review.Loss
	var unstopped bool
	if m.update(func() { loss.TurnID, unstopped = m.turnID, m.unstopped }); unstopped || len(gaps) == 0 {
		return
	}
	m.session.edits.mu.Lock()
	defer m.session.edits.mu.Unlock()
	loss.Origin = c.origin(machine.Checkpoint{})
	m.session.edits.ledger.RecordLoss(loss, namedGaps(loss.Origin, gaps))
}

func (c *watchedCommand) rootGaps(reason string) (gaps []machine.Gap) {
	var watched bool
	if c.machine.update(func() { watched = c.watched }); !watched {
		return nil
	}
	for _, root := range c.place.Roots() {
		gaps = append(gaps, machine.Gap{Path: root, Reason: reason})
	}
	return gaps
}

func (c *watchedCommand) Files() (files []thread.FileChange) {
	c.machine.update(func() { files = slices.Clone(c.shown.files) })
	return files
}

func (c *watchedCommand) News() (news string) {
	c.machine.update(func() { news, c.untold = c.untold.describe(), fileList{} })
	return news
}
