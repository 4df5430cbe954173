package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// adviseOnTemp returns what the model is told of a command that could not take a name in a temporary folder.
// Another path mends that, so the user is not asked.
func (c *gatedCommand) adviseOnTemp(ctx context.Context, output string) string {
	shared, own := c.Place.Profile.SharedTemp(c.Place.Info)
	if own == "" || !saysDenied(output) {
		return ""
	}
	for _, temp := range shared {
		if c.worksIn(temp) || c.namesFreeEntry(ctx, temp, output) {
			return fmt.Sprintf("The sandbox keeps %s for the user, apart from new logs and other data files. Use %s in its place. "+
				"If a tool insists on %[1]s, repeat the command with require_escalated.", temp, own)
		}
	}
	return ""
}

// worksIn reports whether the command works in dir, so that its complaints have no folder in them.
func (c *gatedCommand) worksIn(dir machine.Path) bool {
	words := strings.FieldsFunc(c.Script, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()", r) })
	for i := 1; i < len(words); i++ {
		if words[i-1] == "cd" && c.Cwd.Resolve(words[i]) == dir {
			return true
		}
	}
	return c.Cwd == dir
}

func (c *gatedCommand) namesFreeEntry(ctx context.Context, temp machine.Path, output string) bool {
	for _, name := range slices.Backward(deniedNames(output, temp)) {
		below, found := strings.CutPrefix(name, string(temp)+"/")
		if top, _, _ := strings.Cut(below, "/"); found && !sandbox.IsInertName(top) {
			files, err := c.Place.Files.Read(ctx, []machine.Path{temp.Resolve(top)}, 0, c.Place.Profile)
			return err == nil && files[0].Kind == machine.Missing
		}
	}
	return false
}
