package mirror

import (
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// maxLandmarks is how many files a push names. The folder there is looked at anew only if it has none of them.
const maxLandmarks = 8

// isVisible is false for what rm -r * would leave.
func isVisible(name machine.Name) bool { return name[0] != '.' }

func hasVisibleName(file machine.SurveyedFile) bool { return isVisible(file.Name) }

func isVisibleFile(file machine.SurveyedFile) bool { return isVisible(file.Name) && file.Exists() }

// visibleShared yields the visible names that the folders share. One that has been ignored or hidden since does not count.
func (m *Mirror) visibleShared(yield func(machine.Name) bool) {
	for name := range m.state.shared {
		if _, listed := m.local.files[name]; isVisible(name) && (listed || m.local.gone[name]) && !yield(name) {
			return
		}
	}
}

// filled reports whether the folders share so much that the loss of it all is more likely an accident than a change.
func (m *Mirror) filled() bool {
	visible := 0
	for range m.visibleShared {
		if visible++; visible > 1 {
			return true
		}
	}
	return false
}

// emptiedBy reports whether one side's changes leave it without any of the visible files.
func (m *Mirror) emptiedBy(changes []machine.SurveyedFile) bool {
	gone := map[machine.Name]bool{}
	for _, file := range changes {
		if isVisibleFile(file) {
			return false
		}
		gone[file.Name] = true
	}
	for name := range m.visibleShared {
		if !gone[name] {
			return false
		}
	}
	return m.filled() && slices.ContainsFunc(m.lostBy(changes), hasVisibleName)
}

// landmarks returns some visible files that the folder there should have. Only this side can pick them,
// since the other cannot tell them from what an emptying leaves behind, such as output that is ignored only here.
func (m *Mirror) landmarks() (names []machine.Name) {
	for name := range m.visibleShared {
		if m.state.lacking[name] || strings.Contains(string(name), "/.") { // a dotfile in a subfolder is often left behind too
			continue
		}
		if names = append(names, name); len(names) == maxLandmarks {
			break
		}
	}
	return names
}
