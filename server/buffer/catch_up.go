package buffer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// The agent can change a file under unsaved text: with a command, or with an edit
// that a keystroke follows before the editor has reloaded. The buffer then catches
// up, by a merge, so that saving it loses neither change.

// saveWait is how long after BeforeSave a file may be half written, if no word of the save comes.
const saveWait = 5 * time.Second

// These name the two sides of a conflict.
const (
	userLabel  = "your unsaved changes"
	agentLabel = "changed on disk by the agent"
)

// Observe follows what the agent does. A change that the user makes to a file
// with another program is left to the editor.
func (s *Store) Observe(event thread.Event) {
	mayWrite := func(item thread.Item) bool { return item.Type == thread.CommandRun || item.Type == thread.ToolUse }
	switch e := event.(type) {
	case thread.ItemStarted:
		if mayWrite(e.Item) {
			s.setRunning(e.ThreadID+e.Item.ID, true)
		}
	case thread.ItemCompleted:
		if mayWrite(e.Item) {
			s.setRunning(e.ThreadID+e.Item.ID, false)
			s.catchUpSoon()
		}
	case thread.FilesChanged: // on any machine, as a container may share this disk
		s.setRunning("", false)
		s.catchUpSoon()
	}
}

func (s *Store) setRunning(id string, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastActive = time.Now(); running {
		s.running[id] = true
	} else {
		delete(s.running, id)
	}
}

// mayBeTheAgents reports whether the agent was at work at or after a file's last change.
func (s *Store) mayBeTheAgents(modified time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.running) > 0 || !s.lastActive.IsZero() && !modified.After(s.lastActive)
}

// catchUpSoon does not wait, since the editor's answer comes by way of its caller.
func (s *Store) catchUpSoon() {
	if len(s.unsaved()) > 0 {
		go s.catchUpAll(context.Background())
	}
}

func (s *Store) catchUpAll(ctx context.Context) {
	s.editing.Lock()
	defer s.editing.Unlock()
	for _, docs := range s.unsaved() {
		for _, doc := range docs {
			if time.Since(time.Unix(0, doc.saving.Load())) > saveWait {
				_, _ = s.catchUpLocked(ctx, doc.uri, false) // BeforeSave tries again, and reports
			}
		}
	}
}

// catchUpLocked merges into a buffer what the agent has changed in its file, and returns the file as it found it.
func (s *Store) catchUpLocked(ctx context.Context, uri string, lastChance bool) (machine.File, error) {
	doc, open := s.get(uri)
	if !open || !doc.told { // without the editor's word, a reload cannot be told from typing
		return machine.File{}, nil
	}
	if file, _ := onDisk(doc.path); !doc.reloaded && bytes.Equal(file.Data, doc.base.Load().data) {
		return file, nil
	}
	file, modified := onceStill(doc.path)
	// An empty file is most likely the target of a command's output, which has yet to come.
	if doc, open = s.get(uri); !open || !lastChance && (!doc.modified || file.Size == 0) {
		return file, nil
	}
	old := doc.base.Load()
	if doc.reloaded {
		old = &base{data: []byte(doc.text)}
	}
	before, after := inStyleOf(doc.text, old.data), inStyleOf(doc.text, file.Data)
	if file.Err != nil || bytes.Equal(before, after) || !s.mayBeTheAgents(modified) {
		return file, nil
	}
	if file.Kind != machine.Regular || file.Size > int64(len(file.Data)) {
		return file, errors.New("it is gone, or too large")
	}
	merged, clean, err := patch.Combine(before, []byte(doc.text), after, userLabel, agentLabel)
	if err != nil || !utf8.Valid(merged) {
		return file, errors.New("it is not UTF-8 text")
	}
	if string(merged) != doc.text {
		if _, err := s.apply(context.WithoutCancel(ctx), []revision{{doc, string(merged)}}); err != nil {
			return file, errors.New("the editor did not take the change")
		}
	}
	doc.base.Store(&base{file.Data, old.loaded})
	if !clean {
		s.options.Warn(fmt.Sprintf("You and the agent changed the same place in %s. The editor now has both versions, between <<<<<<< and >>>>>>>.", doc.path))
	}
	return file, nil
}

// BeforeSave sees to it that the save which follows overwrites none of the agent's changes.
func (s *Store) BeforeSave(ctx context.Context, uri string) {
	s.editing.Lock()
	defer s.editing.Unlock()
	file, err := s.catchUpLocked(ctx, uri, true)
	doc, open := s.get(uri)
	if !open {
		return
	}
	doc.saving.Store(time.Now().UnixNano())
	switch {
	case err != nil && file.Kind == machine.Missing:
		s.options.Warn(fmt.Sprintf("%s was deleted or moved while it was open. Saving it brings it back.", doc.path))
	case err != nil:
		s.options.Warn(fmt.Sprintf("The agent changed %s, and that cannot be merged with your text: %s. %s", doc.path, err, s.keep(file)))
	case doc.told:
		// An editor refuses to save over a file that is newer than the one it loaded, and
		// has no way to be told that the buffer has caught up. So the file gets its old time back.
		known := doc.base.Load()
		if now, modified := onDisk(doc.path); !known.loaded.IsZero() && !modified.Equal(known.loaded) && bytes.Equal(now.Data, known.data) {
			_ = os.Chtimes(string(doc.path), time.Time{}, known.loaded) // else the editor asks
		}
	}
}

// keep stores a version that is about to be overwritten, and says where.
func (s *Store) keep(file machine.File) string {
	path := filepath.Join(s.options.KeepDir, string(sumOf(file.Data)[:12]), file.Path.Base())
	if file.Kind != machine.Regular || file.Size > int64(len(file.Data)) || durable.WriteFile(path, file.Data) != nil {
		return "Saving overwrites the agent's version."
	}
	return "The agent's version is kept as " + path + "."
}
