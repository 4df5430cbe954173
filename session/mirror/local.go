package mirror

import (
	"context"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
)

// A localView is the local folder, as of the last look.
type localView struct {
	root   machine.Path // with links resolved
	cursor string
	hidden [2][]string // the globs that each side hid then
	// files are those that travel.
	files map[machine.Name]machine.SurveyedFile
	// gone are the shared names that were looked for and are missing. A name in neither map is left alone.
	gone map[machine.Name]bool
	// suspects may differ from the shared state.
	suspects map[machine.Name]bool
}

func (v *localView) forget() {
	*v = localView{files: map[machine.Name]machine.SurveyedFile{}, gone: map[machine.Name]bool{}, suspects: map[machine.Name]bool{}}
}

// look brings the view of the local folder up to date.
func (m *Mirror) look(ctx context.Context, e *Ends) error {
	v, hiddenThere := &m.local, e.hiddenThere()
	query := machine.SurveyQuery{Root: e.Here.Cwd, Hidden: hiddenAt(e.Here)}
	if hidden := [2][]string{query.Hidden.DenyRead, hiddenAt(e.There).DenyRead}; !slices.EqualFunc(hidden[:], v.hidden[:], slices.Equal) {
		v.cursor, v.hidden, m.cursor = "", hidden, ""
	}
	survey := func() error {
		query.Since = v.cursor
		found, err := e.Source.Survey(ctx, query)
		if err != nil {
			return err
		} else if found.Missing {
			return fmt.Errorf("%s is missing on this machine, so its mirror is left as it is", e.Here.Cwd)
		}
		if v.root, v.cursor = found.Root, found.Cursor; found.Complete {
			clear(v.files)
			clear(v.gone)
			for name := range m.state.shared {
				v.suspects[name] = true
			}
		}
		for _, file := range found.Files {
			delete(v.files, file.Name)
			delete(v.gone, file.Name)
			switch v.suspects[file.Name] = true; {
			case file.Unknown || file.Ignored || hiddenThere(file.Name):
			case file.Exists():
				v.files[file.Name] = file
			default:
				v.gone[file.Name] = true
			}
		}
		return nil
	}
	if err := survey(); err != nil {
		return err
	}
	// That a file is not listed is no proof that it is gone.
	for name := range v.suspects {
		if _, listed := v.files[name]; !listed && !v.gone[name] && m.state.knows(name) {
			query.Also = append(query.Also, name)
		}
	}
	if len(query.Also) == 0 {
		return nil
	}
	return survey()
}

func (s *state) knows(name machine.Name) bool {
	return s.shared[name].Exists() || s.sending[name] != nil
}

// localChanges returns what the mirror may lack, in order: removals come first, to make way.
func (m *Mirror) localChanges(e *Ends) (changes []machine.SurveyedFile) {
	v := &m.local
	if m.stuckFor != e {
		m.stuck, m.stuckFor = revisions{}, e
	}
	for name := range v.suspects {
		file, listed := v.files[name]
		file.Name = name
		if !listed && !v.gone[name] || file.Revision == m.state.shared[name] && m.state.sending[name] == nil {
			delete(v.suspects, name)
			delete(v.gone, name)
		} else if stuck, was := m.stuck[name]; !was || stuck != file.Revision {
			changes = append(changes, file)
		}
	}
	if len(v.suspects) == 0 {
		v.suspects = map[machine.Name]bool{} // a map that was large stays slow to range over
	}
	slices.SortFunc(changes, removalsFirst)
	return changes
}

func removalsFirst(a, b machine.SurveyedFile) int {
	switch {
	case a.Exists() && !b.Exists(), a.Exists() == b.Exists() && a.Name > b.Name:
		return 1
	case a.Name == b.Name:
		return 0
	default:
		return -1
	}
}
