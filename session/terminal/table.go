package terminal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

const (
	// MaxLive is how many processes a thread may have at once.
	MaxLive = 64
	// stopWait bounds the wait for stopped processes.
	stopWait = 5 * time.Second
)

// A Table holds the terminals of one thread.
type Table struct {
	threadID string
	events   *feed.Feed
	secrets  *secret.Masker
	ctx      context.Context // ends when the Table is closed
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	slots    chan struct{} // holds a token for each terminal that is live or being started
	// Jobs must be set before a job is started.
	Jobs *JobList

	mu     sync.Mutex // guards the rest
	lastID int
	live   []*Terminal // whose output is open
	untold []*Terminal // whose end the model has not heard of
}

// NewTable returns an empty Table, which sends attached terminals' output to events.
func NewTable(threadID string, events *feed.Feed, secrets *secret.Masker) *Table {
	ctx, cancel := context.WithCancel(context.Background())
	return &Table{threadID: threadID, events: events, secrets: secrets, ctx: ctx, cancel: cancel, slots: make(chan struct{}, MaxLive)}
}

// A Launch describes a command for Table.Start.
type Launch struct {
	thread.Terminal // without its id, unless it is a job that is picked up again
	Fingerprint     string
	TurnID          string
	Profile         sandbox.Profile
	Link            func() envs.Status // that of its machine
	Changes         Changes            // nil for a command that cannot write
	Spawn           func() (envs.Process, error)
	// QueueUntil, if set, has it wait that long for another process to end, if the thread has too many.
	QueueUntil <-chan struct{}
	// Started is called before any of the Hooks.
	Started func(*Terminal)
	Hooks   Hooks
}

// Start spawns a process, unless the thread has too many.
func (tb *Table) Start(launch Launch) (*Terminal, error) {
	if err := tb.takeSlot(launch.QueueUntil); err != nil {
		return nil, err
	}
	spawn := launch.Spawn
	if launch.JobID != "" && launch.TerminalID == 0 {
		spawn = func() (envs.Process, error) { return tb.spawnJob(&launch) }
	}
	process, err := spawn()
	if err != nil {
		<-tb.slots
		return nil, err
	}
	tb.mu.Lock()
	t := &Terminal{
		Terminal: launch.Terminal, Profile: launch.Profile, Fingerprint: launch.Fingerprint, Changes: cmp.Or[Changes](launch.Changes, Unwatched{}),
		turnID: launch.TurnID, process: process, link: launch.Link, secrets: tb.secrets, hooks: launch.Hooks,
		masking: tb.secrets.Stream(), started: time.Now(), ended: make(chan struct{}), closed: make(chan struct{}),
	}
	if t.job, _ = process.(*job.Process); t.TerminalID == 0 {
		tb.lastID++
		t.TerminalID = tb.lastID
	}
	tb.live = append(tb.live, t)
	tb.untold = append(tb.untold, t)
	if len(tb.untold) > 2*MaxLive {
		oldest := slices.IndexFunc(tb.untold, func(t *Terminal) bool { return isClosed(t.ended) })
		tb.untold = slices.Delete(tb.untold, oldest, oldest+1)
	}
	tb.mu.Unlock()

	launch.Started(t)
	tb.workers.Go(func() {
		t.pump(tb.ctx, tb.events)
		tb.retire(t)
		tb.settle(t)
	})
	return t, nil
}

func (tb *Table) takeSlot(queueUntil <-chan struct{}) error {
	select {
	case tb.slots <- struct{}{}:
		return nil
	default:
	}
	if queueUntil != nil {
		select {
		case tb.slots <- struct{}{}:
			return nil
		case <-queueUntil:
		}
	}
	return fmt.Errorf("this thread has reached its limit of %d live processes; stop one first", MaxLive)
}

func (tb *Table) retire(t *Terminal) {
	tb.mu.Lock()
	tb.live = without(tb.live, t)
	tb.mu.Unlock()
	<-tb.slots

	t.mu.Lock()
	defer t.mu.Unlock()
	t.hooks = Hooks{} // they hold the whole step, and the turn holds t
	close(t.closed)
	for _, client := range t.watchers {
		closed := thread.TerminalClosed{ThreadID: tb.threadID, TerminalID: t.TerminalID}
		if t.exit != nil {
			closed.ExitCode = &t.exit.Code
		}
		client.Send(closed)
	}
}

// Read returns what the model has not seen of t, as at most about limit bytes.
// Once that includes the end, Untold no longer finds t.
func (tb *Table) Read(t *Terminal, limit int) Reading {
	reading := t.read(limit)
	if reading.End != nil {
		tb.mu.Lock()
		tb.untold = without(tb.untold, t)
		tb.mu.Unlock()
		t.announce()
		tb.settle(t)
	}
	return reading
}

// Untold returns the terminal with that id, if the model still takes it to be running.
func (tb *Table) Untold(id int) (*Terminal, bool) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	return find(tb.untold, id)
}

// An Ending is that of a command on which no call was waiting.
type Ending struct {
	thread.Terminal
	End
	Changed string // as Changes.News gives it
}

// Endings returns, once, how commands have ended that the model takes to be running. Their output can still be read.
func (tb *Table) Endings() (endings []Ending) {
	tb.mu.Lock()
	untold := slices.Clone(tb.untold)
	tb.mu.Unlock()
	for _, t := range untold {
		if end := t.announce(); end != nil {
			endings = append(endings, Ending{Terminal: t.Terminal, End: *end, Changed: t.Changes.News()})
			tb.settle(t)
		}
	}
	return endings
}

// Live returns the terminal with that id, if its output is still open.
func (tb *Table) Live(id int) (*Terminal, error) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	if t, ok := find(tb.live, id); ok {
		return t, nil
	}
	return nil, errGone(id)
}

// List describes the live terminals, oldest first.
func (tb *Table) List() []thread.Terminal {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	var list []thread.Terminal
	for _, t := range tb.live {
		list = append(list, t.Terminal)
	}
	return list
}

// StartedIn returns the live terminals that a turn started.
func (tb *Table) StartedIn(turnID string) []*Terminal {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(tb.live), func(t *Terminal) bool { return t.turnID != turnID })
}

// Stop ends the process trees of terminals, those of commands that have exited
// too. It returns once they have closed or their machines have stalled, or after a short while.
func (tb *Table) Stop(terminals []*Terminal) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, t := range terminals {
		t.mu.Lock()
		t.stopped = true
		t.mu.Unlock()
		// This may outlast Stop, and so reaches a machine whose link comes back.
		tb.workers.Go(func() { _ = t.Kill(tb.ctx) })
		if isClosed(t.closed) {
			continue
		}
		stopping.Go(func() {
			ctx, cancel := envs.UntilStall(tb.ctx, t.process, stopWait, envs.GenerousSlack)
			defer cancel()
			select {
			case <-t.closed:
			case <-ctx.Done():
				t.finish(ErrStopped)
			}
		})
	}
}

// Kill ends a command's process tree for the user, and waits a while for that. If its machine does not
// answer, the command counts as ended, the error says so, and the signal goes out should the link come back.
func (tb *Table) Kill(ctx context.Context, id int) error {
	t, err := tb.Live(id)
	if err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, stopWait)
	defer cancel()
	watched := t.process.UntilStall(patient, envs.GenerousSlack)
	if err := t.Kill(watched); err != nil && watched.Err() == nil {
		return err
	}
	select {
	case <-t.closed:
		return nil
	case <-watched.Done():
	}
	if patient.Err() != nil {
		return ctx.Err()
	}
	err = fmt.Errorf("%s does not answer, so the command may still be running; it is ended if the link comes back soon", t.EnvironmentID)
	if !t.Detached() { // a job runs on, and can be stopped later
		t.finish(err)
	}
	return err
}

// Close stops every terminal but the jobs. No call of Start may be under way or follow.
func (tb *Table) Close() {
	tb.mu.Lock()
	live := slices.Clone(tb.live)
	tb.mu.Unlock()
	tb.Stop(slices.DeleteFunc(slices.Clone(live), (*Terminal).Detached))
	tb.cancel()
	tb.workers.Wait()
	for _, t := range live {
		if t.Detached() {
			t.job.Release()
		}
	}
}

func find(terminals []*Terminal, id int) (*Terminal, bool) {
	for _, t := range terminals {
		if t.TerminalID == id {
			return t, true
		}
	}
	return nil, false
}

func without(terminals []*Terminal, gone *Terminal) []*Terminal {
	return slices.DeleteFunc(terminals, func(t *Terminal) bool { return t == gone })
}

func errGone(id int) error {
	return thread.Errorf(thread.NotFound, "terminal %d is not running", id)
}
