package confine

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// DenialTail is how much of a command's last output [Confinement.Denied] wants.
const DenialTail = 8 << 10

// Denied guesses, from how a command ended, whether the sandbox made it fail.
// It looks only for the errors that this sandbox can cause.
func (c *Confinement) Denied(exitCode int, tail []byte) bool {
	if c == nil || exitCode == 0 {
		return false
	}
	output := string(tail)
	switch {
	case c.network != sandbox.Open && sandbox.SaysOffline(output):
		return true
	case c.backend != sandbox.Bubblewrap:
		return sandbox.SaysRefused(output)
	default:
		return sandbox.SaysReadOnly(output) || c.blamesMount(output) || c.blamesSocket(output) ||
			slices.ContainsFunc(strings.Split(output, "\n"), c.blamesMask)
	}
}

// RefusedInTemp returns the last name at the top of a temporary folder that the command could not take.
func (c *Confinement) RefusedInTemp() machine.Path {
	if c == nil || c.refusedInTemp.Load() == nil {
		return ""
	}
	return *c.refusedInTemp.Load()
}

func (c *Confinement) noteRefusedInTemp(path machine.Path) {
	if !strings.HasPrefix(path.Base(), "hsperfdata_") { // every JVM tries this, and does without
		c.refusedInTemp.Store(&path)
	}
}

// blamesMount reports whether a command has failed to move or remove what bubblewrap keeps in place.
func (c *Confinement) blamesMount(output string) bool {
	return slices.ContainsFunc(strings.Split(output, "\n"), func(line string) bool {
		return sandbox.SaysBusy(line) && slices.ContainsFunc(c.layout, func(r sandbox.Rule) bool { return strings.Contains(line, r.Path.Base()) })
	})
}

// blamesSocket reports whether a command complains of a socket outside the sandbox.
// That has to be named in full, since they have names such as "bus" and "0".
func (c *Confinement) blamesSocket(output string) bool {
	complaints := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !sandbox.SaysRefused(line) && !sandbox.SaysConnect(line) })
	if len(complaints) == 0 || c.listSockets == nil {
		return false
	}
	text := strings.Join(complaints, "\n")
	return slices.ContainsFunc(c.listSockets(c.network), func(socket machine.Path) bool { return strings.Contains(text, string(socket)) })
}

// blamesMask reports whether a line complains of a file that bubblewrap hides.
func (c *Confinement) blamesMask(line string) bool {
	refused := sandbox.SaysRefused(line)
	return (refused || sandbox.SaysNoFolder(line)) && slices.ContainsFunc(c.layout, func(r sandbox.Rule) bool {
		switch {
		case r.Store && r.Kind.IsDir():
			return strings.Contains(line, r.Path.Base()+"/") || refused && namesEntry(line, r.Path)
		case r.Access != sandbox.Hidden || r.Kind.IsDir() || r.Kind == fs.ModeSocket: // a hidden folder is merely empty
			return false
		default:
			return refused && strings.Contains(line, r.Path.Base())
		}
	})
}

// namesEntry reports whether a line names an entry of dir as a command that works there would.
func namesEntry(line string, dir machine.Path) bool {
	entries, _ := os.ReadDir(string(dir))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.Contains(line, " "+entry.Name()+":") })
}
