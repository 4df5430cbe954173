package gate

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/policy"
)

// maxLentSubmodules bounds the configs that one command is lent. With more, it has to leave the sandbox.
const maxLentSubmodules = 200

// lendConfig lets this one command write a repository's config, if it means to set only harmless keys and
// the machine would take back any other. It reports false if the command has to leave the sandbox instead.
func (c *gatedCommand) lendConfig(ctx context.Context, plan gitPlan, op opening) (ok bool, err error) {
	if plan.config == policy.KeepsConfig || plan.fresh {
		return true, nil
	}
	place, config := c.orchestrator.after(c.turn, c.Place, op), plan.gitDirs[0].Resolve("config")
	files, err := finderAt(c.turn, place).files.Read(ctx, []machine.Path{config}, 0, place.Profile)
	switch {
	case err != nil:
		return false, err
	case !files[0].Guarded:
		return plan.config == policy.MayNoteBranch || plan.unprotected(c.Place), nil
	case plan.config == policy.SetsAnything:
		return false, nil
	}
	if c.lent = append(c.lent, config); plan.updatesSubmodules {
		return c.lendSubmoduleConfigs(ctx, plan, place)
	}
	return true, nil
}

// lendSubmoduleConfigs is lendConfig for the submodules that have been cloned, at any depth.
// Git writes core.worktree anew in each one that it updates.
func (c *gatedCommand) lendSubmoduleConfigs(ctx context.Context, plan gitPlan, place *envs.Place) (ok bool, err error) {
	reader := finderAt(c.turn, place).files
	var configs []machine.Path
	for level := []machine.Path{plan.gitDirs[0].Resolve("config")}; len(level) > 0; configs = append(configs, level...) {
		files, err := reader.Read(ctx, level, sandbox.MaxTriggerSize, place.Profile)
		if err != nil {
			return false, err
		}
		level = nil
		for _, file := range files {
			gitDir := file.Path.Dir()
			if gitDir == plan.gitDirs[0] { // each worktree has submodules of its own
				gitDir = plan.gitDirs[len(plan.gitDirs)-1]
			}
			level = append(level, submoduleConfigs(gitDir, file.Data)...)
		}
		if len(configs)+len(level) > maxLentSubmodules {
			return false, nil
		}
	}
	if len(configs) == 0 {
		return true, nil
	}
	files, err := reader.Read(ctx, configs, 0, place.Profile)
	for _, file := range files {
		if file.Kind == machine.Regular && file.Guarded && file.Resolved == file.Path {
			c.lent = append(c.lent, file.Path)
		}
	}
	return err == nil, err
}

func submoduleConfigs(gitDir machine.Path, config []byte) (paths []machine.Path) {
	entries, _ := sandbox.ParseGitConfig(config) // git refuses to work with a broken one
	modules := gitDir.Resolve("modules")
	for _, e := range entries {
		if dir := modules.Resolve(e.Subsection); e.Section == "submodule" && e.Name == "url" && modules.Contains(dir.Dir()) {
			paths = append(paths, dir.Resolve("config"))
		}
	}
	return paths
}
