// Package jobhost runs the jobs of this machine. Each has a host: this program
// once more, detached from the one that started it. The host is the job's executor, with
// a keeper, a proxy and a supervisor of its own, and exits when the job has ended.
package jobhost

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs/job"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/unixsocket"
)

// The contents of a job's folder.
const (
	recordFile = "job.json"
	outputFile = "output.json"
	socketFile = "socket" // answers for as long as the host runs

	format = 1
)

// Ended jobs are removed after keepFor, and beyond the latest maxEnded.
const (
	keepFor  = 7 * 24 * time.Hour
	maxEnded = 100
)

type storedRecord struct {
	Format int `json:"format"`
	job.Record
}

type storedOutput struct {
	Data []byte `json:"data"`
	Next int64  `json:"next"` // the offset after Data
	// Secrets are those in Data, whose files may be gone when it is read.
	Secrets   []machine.Secret   `json:"secrets,omitempty"`
	TakenBack []machine.Takeback `json:"takenBack,omitempty"`
}

// A Store is the jobs of one user on this machine.
type Store struct {
	root string
	met  *sync.Map // the folders of the jobs whose localhost this process has
}

// NewStore returns the store in a state folder. It does no I/O.
func NewStore(stateDir string) Store {
	if stateDir == "" {
		return Store{}
	}
	return Store{root: filepath.Join(stateDir, "jobs"), met: new(sync.Map)}
}

// A folder is the path of one job's.
type folder string

func (s Store) folder(id string) (folder, error) {
	switch {
	case s.root == "":
		return "", errors.New("there is no state folder to keep jobs in; set HOME or AGENT_SIDECAR_HOME")
	case id == "" || len(id) > 32 || strings.Trim(id, "0123456789abcdef") != "":
		return "", fmt.Errorf("%q is not the id of a job: %w", id, fs.ErrInvalid)
	}
	return folder(filepath.Join(s.root, id)), nil
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }
func (f folder) root() string            { return filepath.Dir(string(f)) }

// dial returns nil and no error if the job's host has exited.
func (f folder) dial() (*net.UnixConn, error) {
	conn, err := unixsocket.Dial(f.path(socketFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, nil
	}
	return conn, err
}

func (f folder) write(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return durable.WriteCache(f.path(name), data)
}

func (f folder) read(name string, value any) error {
	data, err := os.ReadFile(f.path(name))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func (f folder) record() (job.Record, error) {
	var stored storedRecord
	switch err := f.read(recordFile, &stored); {
	case errors.Is(err, fs.ErrNotExist):
		return job.Record{}, fmt.Errorf("nothing is kept of job %s: %w", filepath.Base(string(f)), fs.ErrNotExist)
	case err != nil:
		return job.Record{}, err
	case stored.Format != format:
		return job.Record{}, fmt.Errorf("job %s has format %d, and this version of agent-sidecar reads %d", stored.ID, stored.Format, format)
	}
	return stored.Record, nil
}

// List returns the jobs, oldest first. It removes those that ended long ago.
func (s Store) List() ([]job.Record, error) {
	entries, err := os.ReadDir(s.root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []job.Record
	var ended []job.Record
	for _, entry := range entries {
		f, err := s.folder(entry.Name())
		if err != nil {
			continue
		}
		conn, dialErr := f.dial() // first, since a host writes its last record before it exits
		if conn != nil {
			_ = conn.Close()
		}
		record, err := f.record()
		if errors.Is(err, fs.ErrNotExist) { // it is starting, or being removed
			continue
		} else if err != nil {
			record.Line = "(cannot be read: " + strings.ToValidUTF8(err.Error(), "?") + ")"
		}
		record.ID, record.Running = entry.Name(), conn != nil || dialErr != nil
		if info, statErr := entry.Info(); err == nil && statErr == nil && !record.Running {
			if record.EndedAt.IsZero() {
				record.EndedAt = info.ModTime() // when its lost host last wrote
			}
			ended = append(ended, record)
		} else {
			records = append(records, record)
		}
	}
	records = append(records, s.prune(ended)...)
	slices.SortFunc(records, func(a, b job.Record) int { return a.StartedAt.Compare(b.StartedAt) })
	return records, nil
}

// prune returns the ended jobs that it has kept.
func (s Store) prune(ended []job.Record) (kept []job.Record) {
	slices.SortFunc(ended, func(a, b job.Record) int { return b.EndedAt.Compare(a.EndedAt) })
	for _, record := range ended {
		if len(kept) < maxEnded && time.Since(record.EndedAt) < keepFor {
			kept = append(kept, record)
		} else {
			_ = os.RemoveAll(filepath.Join(s.root, record.ID)) // the next list tries again
		}
	}
	return kept
}
