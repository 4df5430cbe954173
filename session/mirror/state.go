package mirror

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
)

const (
	// stateVersion is in the first line of a state file.
	stateVersion = 1
	// stateSlack is how many outdated entries a state file may hold before it is written anew.
	stateSlack = 50_000
)

type revisions map[machine.Name]machine.Revision

// A state is what all who use one mirror know of it. Its file is a log, so that
// a small change is quick to store, and quick for the others to catch up with.
//
// The file is not flushed. If its end is lost, files look changed on both sides, and both versions are kept.
type state struct {
	path string
	// changed hears of each name whose entry changes.
	changed func(machine.Name)

	// id is also in the mirror's folder. It is empty until there is one.
	id string
	// shared is what both sides last had.
	shared revisions
	// sending has what pushes with no known outcome may have left there instead.
	sending map[machine.Name][]machine.Revision
	// held are the changes there that do not come back.
	held revisions
	// sent is the serial of the last numbered push, and placed that of the last one with a receipt.
	sent, placed int64

	// These are notes on entries of shared, which are not stored, and end when their entry changes.
	takenByOthers revisions             // another user of the file has brought it back
	lacking       map[machine.Name]bool // a survey has found it to be gone there

	epoch   string // tells one file from the next at the same path
	length  int64  // of what has been read
	entries int
}

// A record is one line of the file.
type record struct {
	// Only the first has these.
	Version int    `json:"version,omitzero"`
	Epoch   string `json:"epoch,omitzero"`
	ID      string `json:"id,omitzero"`

	Shared  revisions                           `json:"shared,omitempty"`
	Sending map[machine.Name][]machine.Revision `json:"sending,omitempty"`
	Held    revisions                           `json:"held,omitempty"`
	Sent    int64                               `json:"sent,omitzero"`
	Placed  int64                               `json:"placed,omitzero"`
	// Taken means that Shared has come back from the mirror.
	Taken bool `json:"taken,omitzero"`
}

func (r record) size() int { return len(r.Shared) + len(r.Sending) + len(r.Held) }

// describes reports whether the surveyed folder is the one that the state is about, and no older copy of it.
func (s *state) describes(survey machine.Survey) bool {
	return s.id != "" && survey.MirrorID == s.id && survey.Serial >= s.placed
}

// lock keeps out all others who use the mirror, in any process.
func (s *state) lock(ctx context.Context) (unlock func(), _ error) {
	file, err := os.OpenFile(s.path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) && durable.MkdirAll(filepath.Dir(s.path)) == nil {
		file, err = os.OpenFile(s.path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, err
	}
	for errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		select {
		case <-time.After(5 * time.Millisecond): // a blocking flock cannot be given up
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		}
	}
	return func() {
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // a child that is being started has the descriptor too
		_ = file.Close()
	}, nil
}

// catchUp reads what others have added, and reports whether that is anything.
func (s *state) catchUp() (news bool, _ error) {
	file, err := os.OpenFile(s.path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return s.forget(), nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	var first record
	line, err := bufio.NewReader(file).ReadBytes('\n')
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return false, err
	case err != nil || json.Unmarshal(line, &first) != nil:
		return s.forget(), nil
	case first.Version != stateVersion:
		return false, fmt.Errorf("%s has format %d, which this version of agent-sidecar does not know", s.path, first.Version)
	case first.Epoch != s.epoch:
		s.forget()
		s.id, s.epoch, s.length, news = first.ID, first.Epoch, int64(len(line)), true
	}
	for rest := bufio.NewReader(io.NewSectionReader(file, s.length, 1<<62)); ; news = true {
		var next record
		switch line, err = rest.ReadBytes('\n'); {
		case err != nil && !errors.Is(err, io.EOF):
			return news, err
		case len(line) == 0:
			return news, nil
		case err != nil || json.Unmarshal(line, &next) != nil: // a kill or a power cut has torn it
			return news, file.Truncate(s.length)
		}
		if s.apply(next); next.Taken {
			maps.Copy(s.takenByOthers, next.Shared)
		}
		s.length += int64(len(line))
	}
}

// forget reports whether there was anything to forget.
func (s *state) forget() bool {
	known := s.id != ""
	for name := range s.shared {
		s.changed(name)
	}
	*s = state{
		path: s.path, changed: s.changed, shared: revisions{}, sending: map[machine.Name][]machine.Revision{}, held: revisions{},
		takenByOthers: revisions{}, lacking: map[machine.Name]bool{},
	}
	return known
}

func (s *state) apply(r record) {
	s.entries += max(r.size(), 1)
	for name, revision := range r.Shared {
		if s.shared[name] = revision; !revision.Exists() {
			delete(s.shared, name)
		}
		delete(s.sending, name)
		delete(s.held, name)
		delete(s.takenByOthers, name)
		delete(s.lacking, name)
		s.changed(name)
	}
	for name, more := range r.Sending {
		for _, revision := range more {
			if !slices.Contains(s.sending[name], revision) {
				s.sending[name] = append(s.sending[name], revision)
			}
		}
		s.changed(name)
	}
	maps.Copy(s.held, r.Held)
	s.sent, s.placed = max(s.sent, r.Sent), max(s.placed, r.Placed)
}

// add stores a record.
func (s *state) add(r record) error {
	if r.size() == 0 && r.Sent == 0 && r.Placed == 0 {
		return nil
	}
	if s.entries > 2*len(s.shared)+len(s.sending)+len(s.held)+stateSlack {
		_ = s.rewrite(s.id, record{Shared: s.shared, Sending: s.sending, Held: s.held, Sent: s.sent, Placed: s.placed}) // or it grows for now
	}
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		if _, err = file.Write(append(line, '\n')); err != nil {
			_ = file.Truncate(s.length)
		}
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("storing the state of the mirror: %w", err)
	}
	s.apply(r)
	s.length += int64(len(line)) + 1
	return nil
}

// rewrite replaces the file by one that holds just all.
func (s *state) rewrite(id string, all record) error {
	first, _ := json.Marshal(record{Version: stateVersion, Epoch: rand.Text(), ID: id}) // these are plain values
	rest, err := json.Marshal(all)
	if err == nil {
		err = durable.WriteCache(s.path, slices.Concat(first, []byte("\n"), rest, []byte("\n")))
	}
	if err == nil {
		_, err = s.catchUp()
	}
	if err != nil {
		return fmt.Errorf("storing the state of the mirror: %w", err)
	}
	return nil
}
