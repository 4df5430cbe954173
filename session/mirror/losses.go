package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
)

// maxUnexplained is how many files may be lost there, for no known reason, and go here too without a question.
const maxUnexplained = 20

// A Witness helps to tell a change that was meant from an accident.
type Witness struct {
	// Saw reports whether it is certain that a command made the change to a file.
	Saw func(machine.SurveyedFile) bool
	// Ask returns ErrDeclined if the files are to stay as they are here.
	Ask Ask
}

// HasLosses reports whether the mirror is known to lack files that a Pull would ask about.
func (m *Mirror) HasLosses() bool { return m.hasLosses.Load() }

// refuseLosses keeps a command from a folder that has just been found to have holes. It would fill them with its own idea of the files.
func (m *Mirror) refuseLosses() error {
	if m.HasLosses() {
		return errors.New("files have vanished there, so the command has not run. Run it again, and the user is first asked about them")
	}
	return nil
}

// lostBy returns the shared files that changes remove or empty. One whose content has turned up under another name is not lost.
func (m *Mirror) lostBy(changes []machine.SurveyedFile) (lost []machine.SurveyedFile) {
	moved := map[machine.Sum]int{}
	for _, file := range changes {
		moved[file.Sum]++
	}
	for _, file := range changes {
		switch old := m.state.shared[file.Name]; {
		case !old.Exists() || file.Size > 0 || file.Sum == old.Sum:
		case moved[old.Sum] > 0:
			moved[old.Sum]--
		default:
			lost = append(lost, file)
		}
	}
	return lost
}

// doubtfulLosses returns the files that are lost there, if that looks like an accident.
func (m *Mirror) doubtfulLosses(changes []machine.SurveyedFile, isExplained func(machine.SurveyedFile) bool) []machine.SurveyedFile {
	lost := m.lostBy(changes)
	if m.filled() && m.reachShare(lost, 9, 10) {
		return lost // even a command that was seen may only have been running when somebody emptied the folder
	}
	if lost = slices.DeleteFunc(lost, isExplained); len(lost) > maxUnexplained || m.reachShare(lost, 1, 2) {
		return lost
	}
	return nil
}

// reachShare reports whether files has at least that share of the visible ones, and one at all.
func (m *Mirror) reachShare(files []machine.SurveyedFile, some, outOf int) bool {
	visible := 0
	for _, file := range files {
		if hasVisibleName(file) {
			visible++
		}
	}
	room := visible * outOf / some
	for range m.visibleShared {
		if room--; room < 0 {
			return false
		}
	}
	return visible > 0
}

// findAgreed is find, with no doubtful loss left among the changes but those that the user has agreed to.
// Either folder may change while the user thinks, so after an answer it looks again.
func (p *pull) findAgreed(ctx context.Context, carried *machine.Survey, witness Witness, agreed map[machine.Name]bool) error {
	for {
		var lost []machine.SurveyedFile
		err := p.locked(ctx, p.ends, nil, func() error {
			defer func() { carried = nil }()
			if err := p.find(ctx, carried); err != nil {
				return err
			}
			open := slices.DeleteFunc(slices.Clone(p.changes), func(file machine.SurveyedFile) bool { return agreed[file.Name] })
			lost = p.doubtfulLosses(open, witness.Saw)
			return nil
		})
		if err != nil {
			return err
		}
		if p.hasLosses.Store(len(lost) > 0); len(lost) == 0 {
			return nil
		}
		switch err := witness.Ask(p.aboutLosses(lost)); {
		case err == nil:
			for _, file := range lost {
				agreed[file.Name] = true
			}
		case !errors.Is(err, ErrDeclined):
			return err
		default:
			p.ends.Tell(fmt.Sprintf("The mirror %s had lost %s. The local versions stay, and are sent again.", p.ends.folder(), transfer.Counted(len(lost), "file")))
			if err := p.locked(ctx, p.ends, nil, func() error { return p.sendAgain(lost) }); err != nil {
				return err
			}
		}
	}
}

func (p *pull) aboutLosses(lost []machine.SurveyedFile) *Question {
	verb, names := "Delete", make([]machine.Name, len(lost))
	for i, file := range lost {
		if names[i] = file.Name; file.Exists() {
			verb = "Delete or empty"
		}
	}
	return &Question{
		Title:  fmt.Sprintf("%s %s in %s too?", verb, transfer.Counted(len(lost), "file"), p.ends.Here.Cwd),
		Reason: fmt.Sprintf("%s has lost %s, which may be an accident. If you decline, they are sent there again", p.ends.folder(), sample(names)),
	}
}

// sendAgain takes how files stand there for the shared state, so that the local ones count as changes.
func (m *Mirror) sendAgain(files []machine.SurveyedFile) error {
	shared := revisions{}
	for _, file := range files {
		shared[file.Name] = file.Revision
	}
	m.generation++
	return m.state.add(record{Shared: shared})
}
