package console

import (
	"strings"

	"agent-sidecar/internal/thread"
)

// namedFiles is how many of the files that a command changed are named under it.
const namedFiles = 10

// Review shows each change with its machine, and then what is not covered.
func (c *Console) Review(review thread.Review) {
	defer c.lock()()
	for _, change := range review.Changes {
		c.turnTo("")
		c.screen.text(cyan, "["+change.EnvironmentID+"] ")
		c.screen.hanging(bold, "", change.Describe())
		c.hunks("", change.Hunks)
	}
	if len(review.Layout)+len(review.Gaps) > 0 {
		c.turnTo("")
	}
	for _, change := range review.Layout {
		c.screen.lines(bold, "", change.Describe())
	}
	for _, gap := range review.Gaps {
		c.screen.lines(yellow, "", gap.Describe())
	}
}

func (c *Console) changes(changes []thread.FileChange) {
	for _, change := range changes {
		c.screen.lines(bold, "  ", change.Describe())
		c.hunks("  ", change.Hunks)
	}
}

// changedFiles names what a command changed. The lines are left to the review.
func (c *Console) changedFiles(changes []thread.FileChange) {
	for _, change := range changes[:min(len(changes), namedFiles)] {
		c.screen.lines(plain, "  ", change.Describe())
	}
	if len(changes) > namedFiles {
		c.screen.lines(dim, "  ", "and more; see agent-sidecar diff")
	}
}

func (c *Console) hunks(indent string, hunks []thread.Hunk) {
	for _, hunk := range hunks {
		if hunk.State == thread.Reverted {
			c.screen.lines(yellow, indent, "(reverted)")
		}
		for line := range strings.Lines(hunk.Diff) {
			c.screen.lines(diffStyle(line[0]), indent, line)
		}
	}
}

func diffStyle(marker byte) style {
	switch marker {
	case '+':
		return green
	case '-':
		return red
	case '@':
		return dim
	}
	return plain
}
