package terminal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

const jobListFormat = 1

// A StoredJob is what a resumed thread needs to pick a job up again.
type StoredJob struct {
	thread.Terminal
	Fingerprint string         `json:"fingerprint,omitzero"`
	TurnID      string         `json:"turnId"`
	Sandbox     sandbox.Stored `json:"sandbox"`
	// Settled means that nothing of it runs, and that the model has heard so.
	Settled bool `json:"settled,omitzero"`
}

type storedJobs struct {
	Format int         `json:"format"`
	Jobs   []StoredJob `json:"jobs"`
}

// A JobList is the file of one thread's jobs.
type JobList struct {
	path string
	mu   sync.Mutex // is held while the file changes
}

// JobsIn returns the list in a thread's folder. It does no I/O.
func JobsIn(threadDir string) *JobList { return &JobList{path: filepath.Join(threadDir, "jobs.json")} }

// Load returns the jobs, oldest first.
func (l *JobList) Load() ([]StoredJob, error) {
	data, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stored storedJobs
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err == nil && stored.Format != jobListFormat {
		err = fmt.Errorf("it has format %d, and this version reads %d", stored.Format, jobListFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the thread's jobs in %s: %w", l.path, err)
	}
	return stored.Jobs, nil
}

func (l *JobList) change(edit func([]StoredJob) []StoredJob) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs, err := l.Load()
	if err != nil {
		return err
	}
	data, err := json.Marshal(storedJobs{jobListFormat, edit(jobs)})
	if err != nil {
		return err
	}
	return durable.WriteFile(l.path, data)
}

// Unsettled returns the jobs to pick up again, and keeps the ids of all from being given out anew.
func (tb *Table) Unsettled() ([]StoredJob, error) {
	jobs, err := tb.Jobs.Load()
	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, stored := range jobs {
		tb.lastID = max(tb.lastID, stored.TerminalID)
	}
	return slices.DeleteFunc(jobs, func(stored StoredJob) bool { return stored.Settled }), err
}

// spawnJob gives launch its id, and puts that on record first, so that no crash leaves a job that its thread has not heard of.
func (tb *Table) spawnJob(launch *Launch) (envs.Process, error) {
	tb.mu.Lock()
	tb.lastID++
	launch.TerminalID = tb.lastID
	tb.mu.Unlock()
	stored := StoredJob{Terminal: launch.Terminal, Fingerprint: launch.Fingerprint, TurnID: launch.TurnID, Sandbox: sandbox.Stored{Profile: launch.Profile}}
	stored.Command = tb.secrets.Mask(stored.Command)
	if err := tb.Jobs.change(func(jobs []StoredJob) []StoredJob { return append(jobs, stored) }); err != nil {
		return nil, err
	}
	process, err := launch.Spawn()
	if err != nil && !errors.Is(err, envs.ErrOutcomeUnknown) {
		_ = tb.Jobs.change(func(jobs []StoredJob) []StoredJob { // or a resume finds that nothing is kept of it
			return slices.DeleteFunc(jobs, func(other StoredJob) bool { return other.JobID == stored.JobID })
		})
	}
	return process, err
}

// settle spares later resumes a job that is over and has been told.
func (tb *Table) settle(t *Terminal) {
	if !t.Detached() {
		return
	}
	t.mu.Lock()
	settled := t.announced && isClosed(t.closed) && !t.released
	t.mu.Unlock()
	if !settled {
		return
	}
	_ = tb.Jobs.change(func(jobs []StoredJob) []StoredJob { // or the model hears of it once more
		for i := range jobs {
			jobs[i].Settled = jobs[i].Settled || jobs[i].JobID == t.JobID
		}
		return jobs
	})
}

// Detached reports whether t is a job.
func (t *Terminal) Detached() bool { return t.job != nil }

// RefreshHosts tells each job what it may reach by now. It does not wait.
func (tb *Table) RefreshHosts() {
	tb.mu.Lock()
	live := slices.Clone(tb.live)
	tb.mu.Unlock()
	for _, t := range live {
		t.refreshHosts()
	}
}

func (t *Terminal) refreshHosts() {
	if !t.Detached() {
		return
	}
	t.mu.Lock()
	hosts := t.hooks.Hosts
	t.mu.Unlock()
	if hosts != nil {
		t.job.AllowHosts(hosts())
	}
}
