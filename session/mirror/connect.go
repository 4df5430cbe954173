package mirror

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// connect makes sure, once, that the folder there is this mirror's. It leaves the local view up to date.
func (m *Mirror) connect(ctx context.Context, e *Ends, ask Ask) error {
	if err := m.look(ctx, e); err != nil || m.connected {
		return err
	}
	m.cursor = ""
	survey, err := m.survey(ctx, e)
	if err != nil {
		return err
	}
	if !m.state.describes(survey) {
		return m.startAfresh(ctx, e, survey, ask)
	}
	m.state.sent = max(m.state.sent, survey.Serial) // the end of the state file may have been lost
	changes, err := m.remoteChanges(ctx, e, survey)
	m.hasLosses.Store(len(m.doubtfulLosses(changes, func(machine.SurveyedFile) bool { return false })) > 0)
	if m.connected = err == nil; m.connected && len(changes) == 0 {
		m.cursor = survey.Cursor
	}
	return err
}

func (m *Mirror) query(e *Ends) machine.SurveyQuery {
	return machine.SurveyQuery{Root: e.There.Cwd, Since: m.cursor, Hidden: hiddenAt(e.There), WithData: true, Tag: m.generation}
}

// survey asks what has changed there since the cursor.
func (m *Mirror) survey(ctx context.Context, e *Ends) (machine.Survey, error) {
	survey, err := e.Remote.Mirrors().Survey(ctx, m.query(e))
	if err == nil {
		m.remoteRoot.Store(&survey.Root)
	}
	return survey, err
}

// startAfresh takes over a folder with which nothing is known to be shared, so it deletes nothing on either side.
func (m *Mirror) startAfresh(ctx context.Context, e *Ends, survey machine.Survey, ask Ask) error {
	files, err := travelling(ctx, e, survey.Files)
	if err != nil {
		return err
	}
	start := record{Shared: revisions{}, Held: revisions{}}
	for _, file := range files {
		if here := m.local.files[file.Name]; file.Unknown || !file.Exists() {
			continue
		} else if here.Sum == file.Sum {
			start.Shared[file.Name] = file.Revision
		} else {
			start.Held[file.Name] = file.Revision
		}
	}
	if len(start.Held) > 0 {
		folder := e.folder()
		if survey.MirrorID != "" && survey.MirrorID == m.state.id {
			folder += " has gone back to an earlier state, and"
		}
		err := ask.about(&Question{
			Title: fmt.Sprintf("Make %s a mirror of %s?", e.folder(), e.Here.Cwd),
			Reason: fmt.Sprintf("%s holds files that differ from those of %s: %s. In a mirror they would stay there, renamed to NAME%s if a local file has their name",
				folder, e.Here.Cwd, sample(slices.Collect(maps.Keys(start.Held))), aside(e)),
			Remedy: "Give the mirror a folder of its own, or empty this one",
		})
		if err != nil {
			return err
		}
	}
	if len(m.state.shared) > 0 && len(start.Shared)+len(start.Held) == 0 {
		e.Tell(fmt.Sprintf("The mirror %s was gone or empty, and is filled again. Nothing was deleted here.", e.folder()))
	}
	if err := m.state.rewrite(rand.Text(), start); err != nil {
		return err
	}
	for name := range m.local.files {
		m.local.suspects[name] = true
	}
	if err := m.push(ctx, e, claiming, nil); err != nil {
		return err
	}
	if err := m.refuseNesting(ctx, e); err != nil {
		return err
	}
	m.connected, m.cursor = true, survey.Cursor
	if len(start.Held) == 0 {
		return nil
	}
	return m.adopt(ctx, e)
}

// refuseNesting notices a machine that shares this one's disk, where a mirror inside its source would grow for ever.
func (m *Mirror) refuseNesting(ctx context.Context, e *Ends) error {
	here, there := m.local.root, *m.remoteRoot.Load()
	if here == there || !here.Contains(there) && !there.Contains(here) {
		return nil
	}
	seen, err := e.Source.Survey(ctx, machine.SurveyQuery{Root: there})
	if err != nil || seen.MirrorID != m.state.id {
		return nil //nolint:nilerr // then it is not the same folder
	}
	if err := m.state.rewrite("", record{}); err != nil {
		return err
	}
	return fmt.Errorf("%s cannot mirror %s: they are on one disk, and one lies inside the other", e.folder(), here)
}

// adopt fills a folder that held other files, and leaves those there under whatever names they now have.
func (m *Mirror) adopt(ctx context.Context, e *Ends) error {
	quiet := *e
	quiet.Tell = func(string) {} // the user has agreed to it
	if err := m.pushAll(ctx, &quiet, m.localChanges(e)); err != nil {
		return err
	}
	survey, err := m.survey(ctx, e)
	if err != nil {
		return err
	}
	changes, err := m.remoteChanges(ctx, e, survey)
	if err != nil {
		return err
	}
	held := revisions{}
	for _, file := range changes {
		held[file.Name] = file.Revision
	}
	return m.state.add(record{Held: held})
}

// remoteChanges returns the files that differ there from the shared state, and could come back.
// If the folder has been emptied there are none, and the next push fills it again.
func (m *Mirror) remoteChanges(ctx context.Context, e *Ends, survey machine.Survey) ([]machine.SurveyedFile, error) {
	files, err := m.withUnlisted(ctx, e, survey)
	if err != nil {
		return nil, err
	}
	for i, file := range files {
		if !file.Exists() && m.state.shared[file.Name].Exists() {
			m.state.lacking[file.Name] = true
		} else {
			delete(m.state.lacking, file.Name)
		}
		if survey.Modeless && file.Exists() && !file.Sum.IsLink() {
			files[i].Executable, files[i].Mode = m.state.shared[file.Name].Executable, 0o644
		}
	}
	files = slices.DeleteFunc(files, func(file machine.SurveyedFile) bool {
		return file.Unknown || file.Revision == m.state.shared[file.Name]
	})
	if files, err = travelling(ctx, e, files); err != nil {
		return nil, err
	}
	if len(files) > 0 && m.emptiedBy(files) {
		e.Tell(fmt.Sprintf("The mirror %s was emptied, and is filled again. Nothing was deleted here.", e.folder()))
		if err := m.sendAgain(slices.DeleteFunc(slices.Clone(files), machine.SurveyedFile.Exists)); err != nil {
			return nil, err
		}
		files = slices.DeleteFunc(files, func(file machine.SurveyedFile) bool { return !file.Exists() })
	}
	files = slices.DeleteFunc(files, func(file machine.SurveyedFile) bool {
		held, is := m.state.held[file.Name]
		return is && held == file.Revision
	})
	slices.SortFunc(files, removalsFirst)
	return files, nil
}

// withUnlisted adds the shared files that the other machine does not follow, since by its rules they are ignored.
func (m *Mirror) withUnlisted(ctx context.Context, e *Ends, survey machine.Survey) ([]machine.SurveyedFile, error) {
	files := map[machine.Name]machine.SurveyedFile{}
	query := m.query(e)
	for _, file := range survey.Files {
		if files[file.Name] = file; file.Unknown && m.state.knows(file.Name) {
			query.Also = append(query.Also, file.Name)
		}
	}
	if survey.Complete {
		for name := range m.state.shared {
			if _, listed := files[name]; !listed {
				query.Also = append(query.Also, name)
			}
		}
	}
	if query.Since = survey.Cursor; len(query.Also) > 0 {
		more, err := e.Remote.Mirrors().Survey(ctx, query)
		if err != nil {
			return nil, err
		} else if !m.state.describes(more) {
			return nil, errStale
		}
		for _, file := range more.Files {
			files[file.Name] = file
		}
	}
	return slices.Collect(maps.Values(files)), nil
}

// travelling applies this machine's rules to what the other one has reported.
func travelling(ctx context.Context, e *Ends, files []machine.SurveyedFile) (kept []machine.SurveyedFile, _ error) {
	names := make([]machine.Name, len(files))
	for i, file := range files {
		if names[i] = file.Name; !file.Name.Valid() {
			return nil, fmt.Errorf("%s reported %q, which is no name inside its mirror", e.There.ID, file.Name)
		}
	}
	excluded, err := e.Excluded(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, file := range files {
		if !excluded[i] {
			kept = append(kept, file)
		}
	}
	return kept, nil
}

// CheckOwner refuses a mirror where the machine's owner allows no writing. The
// thread's own mode does not count: to read a mirror, it must be up to date.
func CheckOwner(owned sandbox.Mode, roots []machine.Path, folder machine.Path) error {
	if owned == sandbox.ReadOnly || len(roots) > 0 && !slices.ContainsFunc(roots, func(root machine.Path) bool { return root.Contains(folder) }) {
		return fmt.Errorf("that machine's own config does not let %s be written", folder)
	}
	return nil
}
