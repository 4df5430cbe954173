package console

import (
	"fmt"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
)

// connectPatience is how long a machine may take to connect before that is worth a line.
const connectPatience = 3 * time.Second

// machines is what a Console knows of the connections.
type machines struct {
	selected []envs.Selection
	heard    map[string]bool // by id: it is past its first attempt to connect
	timer    *time.Timer     // set during a turn
}

func (c *Console) machineChanged(machine thread.Environment) {
	c.machines.heard[machine.ID] = true
	if machine.Error != "" {
		c.note(yellow, fmt.Sprintf("[%s] %s: %s", machine.ID, machine.Status, machine.Error))
	}
}

// watchMachines explains the silence of a turn whose calls wait for a machine.
func (c *Console) watchMachines() {
	c.machines.timer = time.AfterFunc(connectPatience, func() {
		defer c.lock()()
		for _, selection := range c.machines.selected {
			if id := selection.EnvironmentID; id != envs.LocalID && !c.machines.heard[id] {
				c.note(dim, "["+id+"] is still connecting")
			}
		}
	})
}
