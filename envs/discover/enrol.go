package discover

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// A Newcomer is a machine that the user adds. With no other route, its ID is also its ssh host.
type Newcomer struct {
	Entry
	// From is the local folder that the user is in.
	From machine.Path
	// Mirror keeps Workdir equal to the project.
	Mirror bool
	// Everywhere selects it also outside the project that holds From.
	Everywhere bool
	// Unseen means that the machine is not to be contacted.
	Unseen bool
}

// Enrol writes a machine into environments.toml, and says so. For one that belongs to a project
// it returns the Use to pass to Assign next. The Pool must have been given a Set.
func (p *Pool) Enrol(ctx context.Context, n Newcomer) (_ *Use, report string, _ error) {
	entry := n.Entry
	if entry.SSH+entry.URL+entry.Rendezvous+entry.Program == "" && !entry.InContainer() {
		if strings.ContainsAny(entry.ID, "@.:") {
			return nil, "", fmt.Errorf("%q cannot be an id; give the machine a short name: env add NAME --ssh %[1]q", entry.ID)
		}
		entry.SSH = entry.ID
	}
	project, evident, err := p.projectAt(n.From)
	if err != nil {
		return nil, "", err
	} else if n.Mirror && (n.Everywhere || project == "") {
		return nil, "", errors.New("a mirror is of one project; run this in the project's folder, without --everywhere")
	}
	var use *Use
	if entry.OnlyInProjects = n.Mirror || evident && !n.Everywhere; entry.OnlyInProjects {
		use = &Use{Project: project, Selection: thread.Selection{EnvironmentID: entry.ID, Mirror: n.Mirror}.In(entry.Workdir), Unseen: n.Unseen}
		entry.Workdir = ""
	}
	if entry.InContainer() { // so that the entry never comes to mean another
		if err := p.Pin(ctx, &entry, n.Unseen); err != nil {
			return nil, "", err
		}
	}
	added, err := Add(p.configDir, entry)
	if err != nil {
		return nil, "", err
	}
	return use, fmt.Sprintf("Added %s to %s. Threads can use it from their next turn.", entry.ID, added.Source), nil
}
