package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
)

// maxUnexplained is how many files may vanish there, for no known reason, and be deleted here without a question.
const maxUnexplained = 100

// A Witness helps to tell a deletion that was meant from an accident.
type Witness struct {
	// Deleted reports whether a command was seen to delete a file.
	Deleted func(machine.Name) bool
	// Ask returns ErrDeclined if the files are to stay.
	Ask Ask
}

// questionLosses takes the deletions that the user does not want out of the changes, and has those files sent again.
func (p *pull) questionLosses(ctx context.Context, witness Witness) error {
	lost := slices.DeleteFunc(deleted(p.changes), witness.Deleted)
	if len(lost) <= maxUnexplained {
		return nil
	}
	err := witness.Ask(&Question{
		Title:  fmt.Sprintf("Delete %d files in %s too?", len(lost), p.ends.Here.Cwd),
		Reason: fmt.Sprintf("they are gone from %s, which may be an accident, since no command of this thread was seen to delete them: %s", p.ends.folder(), sample(lost)),
	})
	if !errors.Is(err, ErrDeclined) {
		return err
	}
	unlock, err := p.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	p.ends.Tell(fmt.Sprintf("%d files were gone from the mirror %s, and are sent again. They were not deleted here.", len(lost), p.ends.folder()))
	slices.Sort(lost)
	p.changes = slices.DeleteFunc(p.changes, func(file machine.SurveyedFile) bool {
		_, isLost := slices.BinarySearch(lost, file.Name)
		return isLost
	})
	return p.sendAgain(lost)
}

func deleted(changes []machine.SurveyedFile) (names []machine.Name) {
	for _, file := range changes {
		if !file.Exists() {
			names = append(names, file.Name)
		}
	}
	return names
}

// sendAgain puts on record that the mirror never had some files, so the next push takes them for new.
func (m *Mirror) sendAgain(names []machine.Name) error {
	absent := revisions{}
	for _, name := range names {
		absent[name] = machine.Revision{}
	}
	m.generation++
	return m.state.add(record{Shared: absent})
}
