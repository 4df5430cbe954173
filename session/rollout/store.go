package rollout

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// The contents of a thread's folder.
const (
	logFile     = "log.jsonl"
	indexFile   = "index.json" // the Header with the latest title; it can be rebuilt
	ownerFile   = "owner"
	blobsFolder = "blobs"
)

// A Store is all of a user's threads.
type Store struct{ root string }

// NewStore returns the store in a state folder. It does no I/O.
func NewStore(stateDir string) Store { return Store{root: filepath.Join(stateDir, "threads")} }

// Dir is a thread's folder. What others keep in it is deleted with the thread.
func (s Store) Dir(id string) (string, error) {
	if id == "" || len(id) > 64 || strings.Trim(id, "0123456789abcdefghijklmnopqrstuvwxyz-") != "" {
		return "", missing(id, fs.ErrNotExist)
	}
	return filepath.Join(s.root, id), nil
}

// Subfolders returns the path that a folder of that name has, or would have, in each thread.
func (s Store) Subfolders(name string) (dirs []string) {
	ids, _ := s.ids() // what cannot be listed has none
	for _, id := range ids {
		dirs = append(dirs, filepath.Join(s.root, id, name))
	}
	return dirs
}

// Find returns the id of the one thread that begins with prefix.
func (s Store) Find(prefix string) (string, error) {
	ids, err := s.ids()
	if err != nil {
		return "", err
	}
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	ids = slices.DeleteFunc(ids, func(id string) bool { return prefix == "" || !strings.HasPrefix(id, prefix) })
	switch len(ids) {
	case 0:
		return "", missing(prefix, fs.ErrNotExist)
	case 1:
		return ids[0], nil
	}
	return "", thread.Errorf(thread.BadRequest, "%d threads begin with %q; give more of the id", len(ids), prefix)
}

func (s Store) ids() ([]string, error) {
	root, err := os.Open(s.root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Readdirnames(0)
}

// List returns the threads that began in cwd, or all for "", the latest first.
// It leaves out those of subagents. A limit of 0 is none. It opens no log whose index is sound.
func (s Store) List(cwd machine.Path, limit int) ([]thread.Summary, error) {
	ids, err := s.ids()
	if err != nil {
		return nil, err
	}
	var all []thread.Summary
	for _, id := range ids {
		if info, err := os.Stat(filepath.Join(s.root, id, logFile)); err == nil {
			all = append(all, thread.Summary{ThreadID: id, UpdatedAt: info.ModTime()})
		}
	}
	slices.SortFunc(all, func(a, b thread.Summary) int {
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), strings.Compare(a.ThreadID, b.ThreadID))
	})
	listed, here := all[:0], sameFolder(cwd)
	for _, summary := range all {
		header, err := s.header(summary.ThreadID)
		if err != nil {
			header.Title = "(cannot be read: " + err.Error() + ")"
		}
		summary.Title, summary.Cwd = header.Title, cmp.Or(header.Cwd, "/")
		if here(header.Cwd) && header.Parent == "" {
			if listed = append(listed, summary); len(listed) == limit {
				break
			}
		}
	}
	return listed, nil
}

// sameFolder sees through links: an editor and a shell may spell one folder differently.
func sameFolder(cwd machine.Path) func(machine.Path) bool {
	wanted, _ := os.Stat(string(cwd))
	known := map[machine.Path]bool{cwd: true}
	return func(other machine.Path) bool {
		if _, ok := known[other]; !ok && wanted != nil {
			info, err := os.Stat(string(other))
			known[other] = err == nil && os.SameFile(wanted, info)
		}
		return cwd == "" || known[other]
	}
}

// header reads a thread's index, or rebuilds it.
func (s Store) header(id string) (Header, error) {
	dir, err := s.Dir(id)
	if err != nil {
		return Header{}, err
	}
	var header Header
	if data, err := os.ReadFile(filepath.Join(dir, indexFile)); err == nil && json.Unmarshal(data, &header) == nil && header.ThreadID == id {
		return header, nil
	}

	r, err := s.read(id)
	if err != nil {
		return Header{}, err
	}
	defer r.close()
	header = Header{Format: plainFormat}
	for l := range r.forward() {
		if l.kind != Began && l.kind != Renamed {
			continue
		}
		switch record := r.decode(l); {
		case record == nil:
		case l.kind == Began:
			header = *record.Header
		default:
			header.Title = record.Title
		}
	}
	header.ThreadID = id
	if r.err == nil && r.size > 0 {
		_ = durable.WriteCache(filepath.Join(dir, indexFile), header.encode()) // only a cache
	}
	return header, r.err
}

// Subagents returns the ids of the threads that have worked for this one.
func (s Store) Subagents(parent string) []string {
	ids, _ := s.ids() // what cannot be listed has none
	return slices.DeleteFunc(ids, func(id string) bool {
		header, _ := s.header(id)
		return header.Parent != parent
	})
}

func (h Header) encode() []byte {
	data, _ := json.Marshal(h, jsontext.AllowInvalidUTF8(true)) // strings and a number cannot fail
	return data
}

// Rename gives a title to a thread that is not open.
func (s Store) Rename(id, title string) error {
	log, err := s.Open(id)
	if err != nil {
		return err
	}
	return cmp.Or(log.Rename(title), log.Close())
}

// Delete removes a thread that is not open, whatever its state or format.
func (s Store) Delete(id string) error {
	dir, err := s.Dir(id)
	if err != nil {
		return err
	}
	file, err := lock(dir, 0)
	if err != nil {
		return missing(id, err)
	}
	defer unlock(file)
	return os.RemoveAll(dir)
}
