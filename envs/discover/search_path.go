package discover

import (
	"context"
	"os"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// AddWorkspace names a local folder that confined commands may write, so that no
// launcher finds a program in it. The current folder always counts as one.
func (p *Pool) AddWorkspace(dir machine.Path) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if dir != "" && !slices.Contains(p.workspaces, dir) {
		p.workspaces = append(p.workspaces, dir)
	}
}

// LauncherSearchPath returns our PATH without the folders of any workspace.
func (p *Pool) LauncherSearchPath(ctx context.Context) (string, error) {
	info, err := p.local.Info(ctx)
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	folders := slices.Clone(p.set.Local.WorkspaceRoots)
	workspaces := append(slices.Clone(p.workspaces), info.Cwd)
	p.mu.Unlock()
	for _, workspace := range workspaces {
		folders = append(folders, sandbox.DefaultRoots(workspace, info)...)
	}
	return envs.SearchPathOutside(ctx, p.local, os.Getenv("PATH"), folders)
}
