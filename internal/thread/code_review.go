package thread

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"agent-sidecar/internal/machine"
)

// A ReviewTarget is a change to look for faults in. With neither Base nor Commit, it is the work that is not committed.
type ReviewTarget struct {
	// Base asks for all that has changed since the branch left this one, committed or not.
	Base   string `json:"base,omitzero"`
	Commit string `json:"commit,omitzero"`
	// EnvironmentID is the primary by default, or local if that is a mirror.
	EnvironmentID string `json:"environmentId,omitzero"`
	// Focus says what to look at most.
	Focus string `json:"focus,omitzero"`
}

// Validate refuses a name that git or a shell could take for something else.
func (t ReviewTarget) Validate() error {
	name := t.Base + t.Commit
	switch {
	case t.Base != "" && t.Commit != "":
		return errors.New("review either a branch or a commit")
	case strings.HasPrefix(name, "-") || strings.ContainsAny(name, `'\`) || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return fmt.Errorf("%q is not the name of a branch or a commit", name)
	}
	return nil
}

// Describe says it as the user would.
func (t ReviewTarget) Describe() string {
	text := "Review the uncommitted changes"
	if t.Base != "" {
		text = "Review the changes since " + t.Base
	} else if t.Commit != "" {
		text = "Review the commit " + t.Commit
	}
	if t.EnvironmentID != "" {
		text += " on " + t.EnvironmentID
	}
	return strings.TrimSpace(text + ". " + t.Focus)
}

// ParseReviewTarget reads what follows /review: any of "base BRANCH", "commit SHA" and "on MACHINE", and then the focus.
func ParseReviewTarget(text string) (t ReviewTarget) {
	words := strings.Fields(text)
	for ; len(words) > 1; words = words[2:] {
		field := map[string]*string{"base": &t.Base, "commit": &t.Commit, "on": &t.EnvironmentID}[strings.TrimPrefix(words[0], "--")]
		if field == nil {
			break
		}
		*field = words[1]
	}
	t.Focus = strings.Join(words, " ")
	return t
}

// A Finding is one fault that a review has found. Its words are a model's.
type Finding struct {
	Title string `json:"title"`
	Body  string `json:"body"`
	// Priority is from 0, which must not ship, to 3, which is slight.
	Priority      int          `json:"priority"`
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri,omitzero"`
	Path          string       `json:"path"` // from the top of the repository
	// The lines count from 1, and include the last.
	StartLine int `json:"startLine"`
	EndLine   int `json:"endLine"`
}

// A Worktree is a thread's own checkout of a local repository.
type Worktree struct {
	ThreadID string       `json:"threadId"`
	Path     machine.Path `json:"path"`
	Origin   machine.Path `json:"origin"`
	// Unmerged describes the work that only it has, if any.
	Unmerged string `json:"unmerged,omitzero"`
}
