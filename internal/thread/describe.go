package thread

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Describe says in one line what happened to the file, as in "update a.go (+2 -1)".
func (c FileChange) Describe() string {
	name, extent := c.Path, fmt.Sprintf("+%d -%d", c.Added, c.Removed)
	if c.MovedFrom != "" {
		name = c.MovedFrom + " → " + name
	}
	if c.Binary {
		extent = "binary"
	}
	if c.OldMode != "" && c.NewMode != "" {
		extent += ", mode " + c.OldMode + " → " + c.NewMode
	}
	return oneLine(fmt.Sprintf("%s %s (%s)", c.Kind, name, extent))
}

// Describe says in one line what is not covered, and why.
func (g Gap) Describe() string {
	return oneLine(fmt.Sprintf("[%s] %s is not covered, because %s", g.EnvironmentID, g.Path, g.Reason))
}

// Describe returns the change as one line.
func (c LayoutChange) Describe() string {
	return oneLine(fmt.Sprintf("[%s] %s: %s", c.EnvironmentID, c.Path, c.What))
}

// Describe says how the server stands, and what it offers or why it cannot.
func (s MCPServer) Describe() string {
	name := s.Name
	if s.EnvironmentID != "" && s.EnvironmentID != LocalID {
		name += " on " + s.EnvironmentID
	}
	switch {
	case s.Error != "":
		return name + ": " + s.Error
	case s.Status != string(Ready):
		return name + ": " + s.Status
	case s.NeedsSignIn:
		return name + ": it needs you to sign in again"
	}
	return oneLine(fmt.Sprintf("%s: ready, with %s", name, cmp.Or(strings.Join(s.Tools, ", "), "no tools")))
}

// Gist is the start of a user's message, to pick it from a list by.
func (i Item) Gist() string {
	return cmp.Or(fmt.Sprintf("%.100s", strings.Join(strings.Fields(i.Text), " ")), "(attachments only)")
}

// Draft is a user's message as text to edit and send again, for a client that takes only text.
func Draft(message []Input) string {
	var parts []string
	for _, part := range message {
		switch {
		case part.Type == FileInput && part.EnvironmentID != "":
			parts = append(parts, "@"+part.EnvironmentID+":"+string(part.URI))
		case part.Type == FileInput:
			parts = append(parts, "@"+string(part.URI))
		case part.Type == TextInput, part.Type == SelectionInput:
			parts = append(parts, part.Text)
		default:
			parts = append(parts, fmt.Sprintf("(attached: %s)", part.Type))
		}
	}
	return strings.Join(parts, "\n")
}

// Messages returns what the user said in these turns, the latest first.
func (p Page) Messages() (messages []Item) {
	for _, turn := range slices.Backward(p.Turns) {
		for _, item := range slices.Backward(turn.Items) {
			if item.Type == UserMessage {
				messages = append(messages, item)
			}
		}
	}
	return messages
}

// oneLine keeps a file's name from passing for several lines.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }
