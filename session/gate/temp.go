package gate

import (
	"fmt"

	"agent-sidecar/internal/machine"
)

// adviseOnTemp returns what the model is told of a command that could not take a name in a temporary folder.
// Another path mends that, so the user is not asked.
func (c *gatedCommand) adviseOnTemp(exit machine.Exit) string {
	_, own := c.Place.Profile.SharedTemp(c.Place.Info)
	if own == "" || exit.RefusedInTemp == "" {
		return ""
	}
	return fmt.Sprintf("The sandbox did not let the command make %.300q, since the user's programs look for code in that folder. "+
		"Use %s in its place. If a tool insists on that path, repeat the command with require_escalated.", exit.RefusedInTemp, own)
}
