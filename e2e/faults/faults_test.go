//go:build faults

// Package faults runs whole turns on real processes while something breaks, and
// then checks what must hold whatever happened. It mounts a small disk, so
// `make test-faults` gives it namespaces of its own.
package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

var (
	firstSeed = flag.Uint64("first-seed", 0, "the first seed to run")
	seeds     = flag.Uint64("seeds", 42, "how many seeds to run")
)

func TestMain(m *testing.M) { testrig.Main(m) }

const (
	remote = "devbox"
	orphan = "tail" // the program that each command leaves running
)

var (
	machines = []string{thread.LocalID, remote}
	// Every patch changes all of these, or it must change none.
	patchedFiles = func() (names []string) {
		for i := range 32 {
			names = append(names, fmt.Sprintf("%d.txt", i), fmt.Sprintf("sub/%d.txt", i))
		}
		return names
	}()
	filler = strings.Repeat("a line that no patch touches\r\n", 100)
)

// A fault breaks something, and returns how to mend it.
type fault struct {
	name   string
	strike func(*trial) (mend func())
	// lasting means that it is mended only once the turn has ended.
	lasting bool
	// fatal means that the sidecar does not outlive it.
	fatal bool
}

var faults = []fault{
	{name: "kill the sidecar", fatal: true, strike: func(tr *trial) func() {
		tr.Kill()
		return func() {}
	}},
	{name: "kill the executor", strike: func(tr *trial) func() {
		assert.NoError(tr.t, tr.StopRemote(remote, syscall.SIGKILL))
		return func() { assert.NoError(tr.t, tr.StartRemote(testrig.Context(tr.t), remote)) }
	}},
	{name: "cut the link", strike: func(tr *trial) func() {
		tr.link.cut()
		return tr.link.cut
	}},
	{name: "stall the link", strike: func(tr *trial) func() { return tr.link.stall() }},
	{name: "stop reading stdout", strike: func(tr *trial) func() { return tr.StopReading() }},
	{name: "cut the model's stream", strike: func(tr *trial) func() {
		tr.cutStream.Store(true)
		return func() {
			tr.End()
			requests := len(tr.actions) + 3
			if tr.delegated {
				requests += 2
			}
			assert.Len(tr.t, tr.Model.Requests(), requests, "the greeting, each action, the last word, one retry, and a parent's two")
		}
	}},
	{name: "fill the disk", lasting: true, strike: (*trial).fillDisk},
}

// An action is one call of the model's. Its mark shows wherever it took effect.
type action struct {
	mark, machine string
	patch         bool
	accept        bool
}

// A trial is one seed: a turn of actions, with one fault in the middle of one.
type trial struct {
	*editortest.Editor
	t       *testing.T
	rand    *rand.Rand
	disk    string // holds the stage
	ledger  string // where commands sign, off that disk
	link    *fragileLink
	actions []action
	// delegated means that a subagent takes the actions.
	delegated bool

	struck    chan struct{} // the model's last word waits for it, so no fault misses the turn
	cutStream atomic.Bool
	accepted  sync.Map // by mark
}

func TestFaults(t *testing.T) {
	t.Cleanup(func() { awaitNoKeeper(t) })
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		fault := faults[seed%uint64(len(faults))]
		t.Run(fmt.Sprint(seed, " ", fault.name), func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, seed)
			tr.runTurn(fault, seed/uint64(len(faults))%2 == 0)
			if !fault.fatal {
				tr.closeThread()
				tr.awaitNoProcess(orphan)
				tr.Await(editortest.EnvironmentIs(remote, thread.Ready))
				tr.checkGoroutines()
			}
			tr.resume()
			tr.checkEffects()
			tr.closeThread()
			tr.checkGoroutines()
			// A listening executor keeps a lost client's work for a while.
			require.NoError(t, tr.StopRemote(remote, syscall.SIGTERM))
			tr.awaitNoProcess("")
		})
	}
}

func newTrial(t *testing.T, seed uint64) *trial {
	tr := &trial{t: t, rand: rand.New(rand.NewPCG(seed, 0)), disk: testrig.Dir(t, nil), struck: make(chan struct{})}
	tr.ledger = filepath.Join(testrig.Dir(t, map[string]string{"ledger": ""}), "ledger")
	require.NoError(t, syscall.Mount("tmpfs", tr.disk, "tmpfs", 0, "size=16m"), "run this test with `make test-faults`")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(tr.disk, syscall.MNT_DETACH)) })

	files := stage.Files{}
	for _, name := range patchedFiles {
		files[name] = "marks:\r\n" + filler
	}
	near := filepath.Join(filepath.Dir(tr.ledger), "link")
	s := editortest.SetStage(t, stage.Plan{
		Parent: tr.disk, Files: files, Remotes: []stage.Remote{{ID: remote, Files: files}}, Env: []string{steadyStacks},
		Config:  "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n",
		WireAPI: []string{"responses", "chat", "anthropic"}[tr.rand.IntN(3)],
		Home: stage.Files{"environments.toml": fmt.Sprintf(
			"[[environments]]\nid = %q\nprogram = %q\nargs = ['stdio-to-uds', %q]\nworkdir = '{{dir:%[1]s}}'\ninitialize_timeout_sec = 60\n",
			remote, testrig.Binary(t), near)},
	})
	tr.link = startLink(t, near, s.Socket(remote))
	tr.Editor = editortest.Join(t, s, nil)

	for i := range 6 {
		tr.actions = append(tr.actions, action{
			mark: fmt.Sprintf("mark-%d-", i), machine: machines[min(tr.rand.IntN(3), 1)],
			patch: tr.rand.IntN(2) == 0, accept: tr.rand.IntN(5) > 0,
		})
	}
	tr.delegated = tr.rand.IntN(3) == 0
	tr.Await(editortest.EnvironmentIs(remote, thread.Ready))
	tr.Turn("hello", scripted.Say("hi"))
	return tr
}

// reply plays the actions in order. It goes by the results so far, so a retry gets the same call.
func (tr *trial) reply(request scripted.Request) scripted.Reply {
	reply := scripted.Say("done")
	switch n := len(request.Results()); {
	case tr.delegated && !isSubagents(request):
		if n == 0 {
			reply = scripted.Use("spawn_agent", object{"task_name": "worker", "message": subagentsTask})
			reply.Calls = append(reply.Calls, scripted.NewCall("wait_agent", object{}))
		}
	case n < len(tr.actions):
		reply = tr.actions[n].call(tr.ledger)
	default:
		select {
		case <-tr.struck:
		case <-tr.t.Context().Done():
		}
	}
	if tr.cutStream.CompareAndSwap(true, false) {
		reply.Fault = scripted.Cut
	}
	return reply
}

const subagentsTask = "Work for me."

func isSubagents(request scripted.Request) bool {
	return strings.Contains(strings.Join(request.Texts(model.User), "\n"), subagentsTask)
}

// told returns the results of the actions, as far as the model has had them.
func (tr *trial) told() (results []string) {
	if !tr.delegated {
		results = tr.LastRequest().Results()
		return results[:len(results)-2] // those are of the turn after the resume
	}
	for _, request := range tr.Model.Requests() {
		if isSubagents(request) {
			results = request.Results()
		}
	}
	return results
}

func (a action) call(ledger string) scripted.Reply {
	if !a.patch {
		// It leaves a child of another session behind, and prints more than a pipe holds.
		return editortest.Exec(a.machine, fmt.Sprintf("echo %s$%s >>%s; setsid %s -f /dev/null >/dev/null 2>&1 & seq 100000",
			a.mark, stage.MachineVariable, ledger, orphan))
	}
	operations := fmt.Appendf(nil, "*** Add File: %s/new.txt\n+new\n", a.mark)
	for _, name := range patchedFiles {
		operations = fmt.Appendf(operations, "*** Update File: %s\n@@\n marks:\n+%s\n", name, a.mark)
	}
	return editortest.Patch(a.machine, string(operations))
}

// isSubjectOf goes by a patch's paths, because its diff shows earlier marks too.
func (a action) isSubjectOf(approval thread.Approval) bool {
	for _, change := range approval.Changes {
		if strings.Contains(change.Path, a.mark) {
			return true
		}
	}
	return strings.Contains(approval.Command, a.mark)
}

// runTurn strikes a moment after one of the approvals has been answered or, with
// midPatch, when a patch has replaced its first file: a moment too short to hit by chance.
func (tr *trial) runTurn(f fault, midPatch bool) {
	victim := &tr.actions[tr.rand.IntN(len(tr.actions))]
	if midPatch {
		victim.patch, victim.accept, victim.machine = true, true, remote
		if f.fatal {
			victim.machine = thread.LocalID
		}
	}
	delay := time.Duration(tr.rand.ExpFloat64() * float64(4*time.Millisecond))
	lasts := time.Duration(tr.rand.ExpFloat64() * float64(100*time.Millisecond))

	due := make(chan struct{})
	tr.AnswerWith(func(approval thread.Approval) thread.Answer {
		a := tr.actions[slices.IndexFunc(tr.actions, func(a action) bool { return a.isSubjectOf(approval) })]
		assert.Equal(tr.t, a.machine, approval.EnvironmentID)
		if a == *victim && midPatch {
			onRename(tr.t, tr.Dir(a.machine), func() { close(due) })
		} else if a == *victim {
			time.AfterFunc(delay, func() { close(due) })
		}
		if !a.accept {
			return thread.Answer{Decision: thread.Decline}
		}
		_, again := tr.accepted.LoadOrStore(a.mark, true)
		assert.False(tr.t, again, "asked twice about %s", a.mark)
		return thread.Answer{Decision: thread.Accept}
	})
	tr.Model.Otherwise(scripted.Reply{Compute: tr.reply})
	tr.Prompt("work")

	select {
	case <-due:
	case <-testrig.Context(tr.t).Done():
		require.FailNow(tr.t, "the turn never reached "+victim.mark)
	}
	mend := f.strike(tr)
	close(tr.struck)
	if f.lasting {
		tr.End()
	} else {
		<-time.After(lasts)
	}
	mend()
	if !f.fatal {
		turn := tr.End()
		assert.True(tr.t, f.lasting || turn.Status == thread.Completed, "the turn %s: %s", turn.Status, turn.Error)
	}
}

// onRename calls then as soon as a file is renamed into dir.
func onRename(t *testing.T, dir string, then func()) {
	events, err := syscall.InotifyInit1(syscall.IN_CLOEXEC)
	if err == nil {
		_, err = syscall.InotifyAddWatch(events, dir, syscall.IN_MOVED_TO)
	}
	assert.NoError(t, err)
	go func() {
		defer syscall.Close(events) //nolint:errcheck // it was only read
		_, _ = syscall.Read(events, make([]byte, 4096))
		then()
	}()
}

// fillDisk leaves a random little room, so that the next failure may come at any write.
func (tr *trial) fillDisk() (mend func()) {
	ballast := filepath.Join(tr.disk, "ballast")
	require.ErrorIs(tr.t, os.WriteFile(ballast, make([]byte, 16<<20), 0o600), syscall.ENOSPC)
	info, err := os.Stat(ballast)
	require.NoError(tr.t, err)
	require.NoError(tr.t, os.Truncate(ballast, info.Size()-tr.rand.Int64N(int64(3*len(patchedFiles)*len(filler)))))
	return func() { require.NoError(tr.t, os.Remove(ballast)) }
}

// resume has another sidecar go on with the thread. The strict model refuses a broken history.
func (tr *trial) resume() {
	tr.Restart()
	snapshot := editortest.Call(tr.Editor, wire.ThreadResume, tr.Thread())
	assert.Len(tr.t, snapshot.Turns, 2)
	tr.Await(editortest.EnvironmentIs(remote, thread.Ready))
	tr.AcceptAll()

	tr.Turn("look", editortest.Exec(thread.LocalID, "ls"), editortest.Exec(remote, "ls"), scripted.Say("fine"))
	request := tr.LastRequest()
	assert.Contains(tr.t, strings.Join(request.Texts(model.User), "\n"), "hello")
	assert.Contains(tr.t, request.LastResult(), "exited with code 0")
}

func (tr *trial) checkEffects() {
	signed := strings.Fields(testrig.ReadFile(tr.t, tr.ledger))
	results := tr.told()
	for i, a := range tr.actions {
		_, accepted := tr.accepted.Load(a.mark)
		times := 0
		for _, machine := range machines {
			n := tr.timesApplied(a, machine) + len(slices.DeleteFunc(slices.Clone(signed), func(s string) bool { return s != a.mark+machine }))
			assert.True(tr.t, n == 0 || machine == a.machine, "%s took effect on the wrong machine", a.mark)
			times += n
		}
		if i < len(results) {
			tr.t.Logf("%+v took effect %d times; the model was told %.200q", a, times, results[i])
		}
		assert.LessOrEqual(tr.t, times, 1, "%s took effect twice", a.mark)
		assert.True(tr.t, accepted || times == 0, "%s took effect unapproved", a.mark)
		if i < len(results) && regexp.MustCompile(`exited with code 0|Exit code: 0`).MatchString(results[i]) {
			assert.Equal(tr.t, 1, times, "the model was told that %s succeeded", a.mark)
		}
	}

	for _, machine := range machines {
		err := filepath.WalkDir(tr.Dir(machine), func(path string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".txt") {
				err = errors.New("litter: " + path)
			}
			return err
		})
		assert.NoError(tr.t, err)
	}
}

// timesApplied also requires that all of a patch's files agree, and that no other byte changed.
func (tr *trial) timesApplied(a action, machine string) int {
	times := 0
	if _, err := os.Stat(tr.Path(machine + ":" + a.mark)); err == nil {
		assert.Equal(tr.t, "new\n", tr.Read(machine+":"+a.mark+"/new.txt"))
		times = 1
	}
	for _, name := range patchedFiles {
		marks, intact := strings.CutSuffix(tr.Read(machine+":"+name), filler)
		assert.True(tr.t, intact, "%s on %s is damaged", name, machine)
		assert.Equal(tr.t, times, strings.Count(marks, a.mark+"\r\n"), "%s is half applied to %s on %s", a.mark, name, machine)
	}
	return times
}
