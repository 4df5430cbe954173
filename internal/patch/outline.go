package patch

import "strings"

// An Outline is what a patch says about one file, without a look at that file.
type Outline struct {
	Path  string // as the patch spells it
	Added bool
	// Old and New are the lines of its chunks before and after. New is all of a file that is added.
	Old, New string
}

// Outlines returns one for each file that p names, so two for a move.
func (p *Patch) Outlines() (outlines []Outline) {
	for _, op := range p.operations {
		var before, after strings.Builder
		after.Write(op.data)
		for _, c := range op.chunks {
			for _, line := range c.lines {
				if line.sign != '+' {
					before.WriteString(line.text + "\n")
				}
				if line.sign != '-' {
					after.WriteString(line.text + "\n")
				}
			}
		}
		outline := Outline{Path: op.path, Added: op.marker == addMarker, Old: before.String(), New: after.String()}
		outlines = append(outlines, outline)
		if op.moveTo != "" {
			outline.Path = op.moveTo
			outlines = append(outlines, outline)
		}
	}
	return outlines
}
