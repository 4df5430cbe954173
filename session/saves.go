package session

import (
	"bytes"
	"context"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// FileSaved tells the threads that the user has saved a file of this machine, so that
// none takes it for a command's change. saved is called only if a command may be running.
func (h *Host) FileSaved(ctx context.Context, saved func() (machine.Path, []byte, bool)) {
	var running []*watchedCommand // one for each machine, whose threads share an index
	for _, s := range h.Sessions() {
		for _, m := range s.checkpoints.all() {
			known := slices.ContainsFunc(running, func(c *watchedCommand) bool { return c.machine.env == m.env })
			if c := m.mayBeRunning(); c != nil && !known {
				running = append(running, c)
			}
		}
	}
	if len(running) == 0 {
		return
	}
	path, data, ok := saved()
	if !ok {
		return
	}
	for _, c := range running {
		if m := c.machine; m.env.ID() == thread.LocalID {
			m.env.Tree().Disown(ctx, path, data)
		} else if there, ok := c.twinOf(path); ok {
			m.saves.RLock()
			go func() { // the editor's next message must not wait for another machine
				defer m.saves.RUnlock()
				c.disownIfShared(there, data)
			}()
		}
	}
}

// mayBeRunning returns a command for whose work a save could be taken, or nil. That includes
// what earlier turns have left in the background, unless telling the machine takes a round trip.
func (m *watchedMachine) mayBeRunning() (c *watchedCommand) {
	m.update(func() {
		if len(m.running) > 0 || m.env.ID() == thread.LocalID {
			c = m.latest
		}
	})
	return c
}

// awaitSaves returns once the machine has heard of the saves so far.
func (m *watchedMachine) awaitSaves() {
	m.saves.Lock()
	defer m.saves.Unlock()
}

// twinOf returns where the command's machine would have a local file, if it shares
// that folder as a container does: under the same name, or as its cwd.
func (c *watchedCommand) twinOf(local machine.Path) (machine.Path, bool) {
	if slices.ContainsFunc(c.place.Roots(), func(root machine.Path) bool { return root.Contains(local) }) {
		return local, true
	}
	workspace := sandbox.FollowLinks(c.machine.session.version().Workspace)
	return c.place.Cwd.Resolve(local.RelativeTo(workspace)), workspace.Contains(local)
}

// disownIfShared sends the text only to a machine that has it already, since it may hold a secret.
func (c *watchedCommand) disownIfShared(path machine.Path, saved []byte) {
	m := c.machine
	ctx, cancel := envs.UntilStall(m.session.ctx, m.env, checkpointWait, checkpointSlack)
	defer cancel()
	files, err := m.env.Files().Read(ctx, []machine.Path{path}, int64(len(saved))+1, c.place.Profile)
	if err == nil && files[0].Err == nil && files[0].Kind != machine.Missing && bytes.Equal(files[0].Data, saved) {
		m.env.Tree().Disown(ctx, path, saved)
	}
}
