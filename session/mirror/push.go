package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

const (
	// A brief push travels with a request. A larger one is waited for, as it would hold up the link.
	briefFiles = 64
	briefBytes = 192 << 10
	// A push of this few is flushed to the disk there.
	flushedFiles = 8
	// One push holds no more than this, which is what a broken link can set a first sync back by.
	batchFiles = 10_000
	batchBytes = 256 << 20
	// attempts bounds the tries of a push that meets a broken link, a changing file or a replaced folder.
	attempts = 3
)

var errStale = errors.New("its folder was removed or replaced meanwhile")

func worthRepeating(err error) bool {
	return errors.Is(err, errStale) || errors.Is(err, envs.ErrLinkBroken) || errors.Is(err, machine.ErrConflict)
}

// locked calls use with the Mirror connected, and again after a failure that may pass.
func (m *Mirror) locked(ctx context.Context, e *Ends, ask Ask, use func() error) error {
	unlock, err := m.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return m.persist(ctx, e, ask, use)
}

func (m *Mirror) persist(ctx context.Context, e *Ends, ask Ask, use func() error) (err error) {
	for range attempts {
		if err = m.connect(ctx, e, ask); err == nil {
			err = use()
		}
		if m.connected = m.connected && !errors.Is(err, errStale); !worthRepeating(err) {
			break
		}
	}
	return err
}

// Prepare does what may take long or need consent, and leaves a small change to travel with a request.
func (m *Mirror) Prepare(ctx context.Context, e *Ends, ask Ask) error {
	return m.locked(ctx, e, ask, func() error {
		_, err := m.pushBulk(ctx, e, ask)
		return err
	})
}

// Sync returns once the local changes have arrived.
func (m *Mirror) Sync(ctx context.Context, e *Ends, ask Ask) error {
	return m.locked(ctx, e, ask, func() error { return m.sync(ctx, e, ask) })
}

func (m *Mirror) sync(ctx context.Context, e *Ends, ask Ask) error {
	rest, err := m.pushBulk(ctx, e, ask)
	if err != nil {
		return err
	}
	return m.pushAll(ctx, e, rest)
}

// pushBulk pushes the local changes unless they are brief, in which case it returns them.
func (m *Mirror) pushBulk(ctx context.Context, e *Ends, ask Ask) (brief []machine.SurveyedFile, _ error) {
	changes := m.localChanges(e)
	if len(changes) > 0 && m.emptiedBy(changes) {
		err := ask.about(&Question{
			Title:  fmt.Sprintf("Delete the mirrored files in %s too?", e.folder()),
			Reason: fmt.Sprintf("%s has been emptied, which may be an accident, so nothing has been deleted in its mirror on %s", e.Here.Cwd, e.There.ID),
			Remedy: "Put the files back, or remove the folder there", Deletes: true,
		})
		if err != nil {
			m.connected = false // so that it is noticed if the folder there goes
			return nil, err
		}
	} else if isBrief(changes) {
		return changes, nil
	}
	return nil, m.pushAll(ctx, e, changes)
}

func isBrief(files []machine.SurveyedFile) bool {
	return len(files) <= briefFiles && sizeOf(files) <= briefBytes
}

func sizeOf(files []machine.SurveyedFile) (bytes int64) {
	for _, file := range files {
		bytes += file.Size
	}
	return bytes
}

// batches cuts files into runs of at most so many, which pass so many bytes by one file at most.
func batches(files []machine.SurveyedFile, most int, bytes int64) (all [][]machine.SurveyedFile) {
	start, size := 0, int64(0)
	for i, file := range files {
		if size += file.Size; size >= bytes || i+1-start == most || i+1 == len(files) {
			all, start, size = append(all, files[start:i+1]), i+1, 0
		}
	}
	return all
}

func (m *Mirror) pushAll(ctx context.Context, e *Ends, changes []machine.SurveyedFile) (err error) {
	var options pushOptions
	if e.Show != nil && !isBrief(changes) {
		progress := e.Show(len(changes), sizeOf(changes))
		defer func() { progress.End(err) }()
		options.sent = progress.Sent
	}
	return m.push(ctx, e, options, batches(changes, m.batchFiles, batchBytes)...)
}

type pushOptions struct {
	claim bool
	// numbered gives the push a serial even if it has no files.
	numbered bool
	// after is the push of the batch before, and brought are landmarks among the files of earlier batches.
	after   string
	brought []machine.Name
	sent    func(bytes int64)
}

var claiming = pushOptions{claim: true}

// push sends each batch before it takes the receipt of the one before, so that the other machine never waits.
func (m *Mirror) push(ctx context.Context, e *Ends, options pushOptions, batches ...[]machine.SurveyedFile) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // after a failure, it ends the batch that is on its way
	settleLast := func() error { return nil }
	for _, files := range batches {
		id, await, err := m.send(ctx, e, files, options)
		if err = cmp.Or(settleLast(), err); err != nil {
			return err
		}
		for _, file := range files {
			if isVisibleFile(file) && len(options.brought) < maxLandmarks {
				options.brought = append(options.brought, file.Name)
			}
		}
		options.after, settleLast = id, func() error {
			receipt, err := await()
			return m.settle(e, files, receipt, err)
		}
	}
	return settleLast()
}

// aside ends the name under which the other machine keeps its version of a file that both have changed.
func aside(e *Ends) string { return "." + strings.ReplaceAll(e.There.ID, "/", "-") + "-conflict" }

// send first puts on record what it sends, so that after a kill that is not taken for a change made there.
func (m *Mirror) send(ctx context.Context, e *Ends, files []machine.SurveyedFile, options pushOptions) (id string, await func() (machine.Receipt, error), _ error) {
	pushed, sending := make([]machine.PushedFile, len(files)), map[machine.Name][]machine.Revision{}
	for i, file := range files {
		replaces := append([]machine.Revision{m.state.shared[file.Name]}, m.state.sending[file.Name]...)
		pushed[i], sending[file.Name] = machine.PushedFile{Name: file.Name, Replaces: replaces, After: file.Revision}, []machine.Revision{file.Revision}
	}
	var serial int64
	if len(files) > 0 || options.numbered {
		m.generation++
		serial = m.state.sent + 1
	}
	if err := m.state.add(record{Sending: sending, Sent: serial}); err != nil {
		return "", nil, err
	}
	push := machine.Push{
		ID: rand.Text(), Root: e.There.Cwd, MirrorID: m.state.id, Claim: options.claim,
		After: options.after, Serial: serial, Base: m.state.placed, Holds: options.brought,
		Flush: len(files) <= flushedFiles, Aside: aside(e), Hidden: hiddenAt(e.There), Folder: e.Subfolder,
	}
	if !options.claim && options.after == "" { // a later batch cannot name these: the one before may have removed them
		push.Holds = m.landmarks()
	}
	stream, err := e.Remote.OpenStream(ctx, envs.PushStream, push, e.There.Profile)
	if err != nil {
		return "", nil, err
	}
	hooks := envs.SendHooks{Progress: options.sent, Changed: func(name machine.Name, sent machine.Revision) error {
		return m.state.add(record{Sending: map[machine.Name][]machine.Revision{name: {sent}}})
	}}
	if hooks.Progress == nil {
		hooks.Progress = func(int64) {}
	}
	return push.ID, e.Source.Send(stream, m.local.root, pushed, hooks), nil
}

// settle puts the outcome of a push on record, and tells of what did not go smoothly.
func (m *Mirror) settle(e *Ends, files []machine.SurveyedFile, receipt machine.Receipt, err error) error {
	if err != nil {
		return err
	} else if receipt.Stale {
		m.connected = false
		return errStale
	}
	shared := revisions{}
	for _, file := range files {
		shared[file.Name] = file.Revision
	}
	var both, copies, kept, revived []machine.Name
	failures, outdated := map[string][]machine.Name{}, map[string][]machine.Name{}
	for _, outcome := range receipt.Exceptions {
		name := outcome.Name
		revision, sent := shared[name]
		switch {
		case !sent:
			continue
		case outcome.Outdated:
			outdated[outcome.Failure] = append(outdated[outcome.Failure], name)
			delete(shared, name)
		case outcome.Failure != "":
			m.stuck[name], failures[outcome.Failure] = revision, append(failures[outcome.Failure], name)
			delete(shared, name)
		case outcome.Arrived.Exists():
			shared[name] = outcome.Arrived
		case outcome.Kept:
			kept = append(kept, name)
		case outcome.Revived:
			revived = append(revived, name)
		}
		if outcome.MovedAside != "" {
			both, copies = append(both, name), append(copies, outcome.MovedAside)
		}
	}
	if len(both)+len(kept) > 0 && e.Diverged != nil {
		e.Diverged()
	}
	id := e.There.ID
	if len(both) > 0 {
		e.Tell(fmt.Sprintf("Conflict: both this machine and %s changed %s. The local version has the name, and that of %s is kept as %s.", id, sample(both), id, sample(copies)))
	}
	if len(kept) > 0 {
		e.Tell(fmt.Sprintf("Conflict: %s was deleted here and changed on %s. The changed version is kept.", sample(kept), id))
	}
	if len(revived) > 0 {
		e.Tell(fmt.Sprintf("Conflict: %s was changed here and deleted on %s. The changed version is kept.", sample(revived), id))
	}
	for _, why := range slices.Sorted(maps.Keys(failures)) {
		e.Tell(fmt.Sprintf("%s did not reach %s: %.200s.", sample(failures[why]), e.folder(), why))
	}
	err = m.state.add(record{Shared: shared, Placed: receipt.Serial})
	for _, why := range slices.Sorted(maps.Keys(outdated)) {
		err = errors.Join(err, fmt.Errorf("%s cannot be written there (%.200s); if that lasts, the user has to mend or remove that on %s", sample(outdated[why]), why, id))
	}
	return err
}

// A Lead is what a request needs to know of the push that goes ahead of it.
type Lead struct {
	PushID string
	// Query asks for the changes that Pull will want.
	Query machine.SurveyQuery
}

// Read calls read so that it sees all local changes. It may call it again.
func (m *Mirror) Read(ctx context.Context, e *Ends, read func() error) error {
	return m.ahead(ctx, e, false, func(Lead) error { return read() })
}

// Start calls start, whose command must not run unless the push has arrived. If it has not, it may call it again.
func (m *Mirror) Start(ctx context.Context, e *Ends, start func(Lead) error) error {
	return m.ahead(ctx, e, true, start)
}

// ahead makes a request right behind a push, without waiting for the outcome in between.
func (m *Mirror) ahead(ctx context.Context, e *Ends, isCommand bool, request func(Lead) error) error {
	for attempt := 1; ; attempt++ {
		lead, await, err := m.lead(ctx, e, isCommand)
		if err != nil {
			return Behind(e, err)
		}
		outcome := make(chan error, 1)
		go func() { outcome <- await() }()
		err = request(lead)
		pushErr := <-outcome
		switch {
		case pushErr == nil, isCommand && (err == nil || errors.Is(err, envs.ErrOutcomeUnknown)):
			return err
		case attempt == attempts || !worthRepeating(pushErr):
			return Behind(e, pushErr)
		case isCommand && errors.Is(pushErr, errStale):
			if err := m.locked(ctx, e, nil, m.refuseLosses); err != nil {
				return Behind(e, err)
			}
		}
	}
}

// Behind says that the local changes have not arrived.
func Behind(e *Ends, cause error) error {
	return fmt.Errorf("the mirror %s could not be brought up to date: %w", e.folder(), cause)
}

// lead sends a brief push. A command gets one even if it is empty, to learn whether the folder is still there.
// await must be called.
func (m *Mirror) lead(ctx context.Context, e *Ends, evenEmpty bool) (lead Lead, await func() error, _ error) {
	unlock, err := m.lock(ctx)
	if err != nil {
		return lead, nil, err
	}
	var files []machine.SurveyedFile
	receive := func() (machine.Receipt, error) { return machine.Receipt{}, nil }
	err = m.persist(ctx, e, nil, func() (err error) {
		if files, err = m.pushBulk(ctx, e, nil); err != nil || len(files) == 0 && !evenEmpty {
			return err
		}
		if lead.PushID, receive, err = m.send(ctx, e, files, pushOptions{}); err != nil || evenEmpty {
			return err
		}
		if err = e.Remote.Mirrors().QueueBehind(ctx, lead.PushID); err != nil {
			_, _ = receive()
		}
		return err
	})
	if lead.Query = m.query(e); err != nil {
		unlock()
		return lead, nil, err
	}
	if len(files) > 0 {
		return lead, func() error {
			defer unlock()
			receipt, err := receive()
			return m.settle(e, files, receipt, err)
		}, nil
	}
	unlock() // calls that run side by side need not wait for each other
	return lead, func() error {
		receipt, err := receive()
		if err != nil || !receipt.Stale {
			return err
		}
		if unlock, err = m.lock(ctx); err != nil {
			return err
		}
		defer unlock()
		return m.settle(e, nil, receipt, nil)
	}, nil
}
