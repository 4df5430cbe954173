package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	// neutralDir is where a server starts unless it has a cwd. A server is not confined,
	// and python -m, npx and their like load code from their cwd and the folders around
	// it, where the model must not have written. The home folder and / would not do:
	// a workspace right below them can be imported by its name.
	neutralDir machine.Path = "/usr"

	// workspaceVariable stands for the workspace in a server's command, args and env.
	workspaceVariable = "${workspaceFolder}"
)

// A launch is how a stdio server starts on its machine.
type launch struct {
	command machine.Command
	roots   []machine.Path
	// doubtful are the words that may have been meant as paths from the workspace.
	doubtful []string
}

func prepareLaunch(ctx context.Context, spec Spec) (launch, error) {
	info, err := spec.Env.Info(ctx)
	if err != nil {
		return launch{}, err
	}
	workspace := info.Cwd.Resolve(expandHome(spec.Dir, info))
	expand := strings.NewReplacer(workspaceVariable, string(workspace)).Replace
	basics := []string{"HOME", "LANG", "LC_*", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"}
	l := launch{roots: spec.Roots, command: machine.Command{
		Argv: []string{expand(expandHome(spec.Command, info))}, Cwd: neutralDir, PipeStdin: true, Env: map[string]string{},
		EnvPolicy: &machine.EnvPolicy{
			Inherit: "all", IgnoreDefaultExcludes: true, Exclude: spec.Withhold, IncludeOnly: slices.Concat(basics, spec.EnvVars),
		},
	}}
	for _, arg := range spec.Args {
		l.command.Argv = append(l.command.Argv, expand(arg))
	}
	for name, value := range spec.MCPServer.Env {
		l.command.Env[name] = expand(value)
	}
	if len(l.roots) == 0 {
		l.roots = []machine.Path{workspace}
	}
	l.roots = slices.Concat(l.roots, spec.ExtraRoots)

	if spec.Cwd != "" {
		l.command.Cwd = workspace.Resolve(expand(expandHome(spec.Cwd, info)))
	} else if l.doubtful, err = checkRelativePaths(ctx, spec.Env, l.command, workspace); err != nil {
		return l, err
	}
	// A cwd in the workspace says that the user trusts the code there.
	modelsFolders := slices.Concat(spec.Roots, spec.ExtraRoots, sandbox.DefaultRoots(workspace, info))
	if _, chosen := l.command.Env["PATH"]; !chosen && !slices.ContainsFunc(modelsFolders, func(folder machine.Path) bool { return folder.Contains(l.command.Cwd) }) {
		l.command.Env["PATH"], err = searchPathOutside(ctx, spec.Env, modelsFolders)
	}
	return l, err
}

func expandHome(name string, info machine.Info) string {
	if rest, ok := strings.CutPrefix(name+"/", "~/"); ok {
		return string(info.Home.Resolve("./" + rest))
	}
	return name
}

// searchPathOutside returns the machine's PATH without what lies in folders, such as a project's .venv/bin.
func searchPathOutside(ctx context.Context, env envs.Environment, folders []machine.Path) (string, error) {
	searchPath, err := inheritedSearchPath(ctx, env)
	if err != nil {
		return "", fmt.Errorf("cannot read PATH on %s; set it in the server's env: %w", env.ID(), err)
	}
	return envs.SearchPathOutside(ctx, env, searchPath, folders)
}

// inheritedSearchPath asks a process, since an executor does not tell its variables.
func inheritedSearchPath(ctx context.Context, env envs.Environment) (string, error) {
	process, err := env.Start(ctx, machine.Command{
		Argv: []string{"/bin/sh", "-c", `printf %s "$PATH"`}, Cwd: neutralDir,
		EnvPolicy: &machine.EnvPolicy{Inherit: "all", IncludeOnly: []string{"PATH"}},
	}, sandbox.Unconfined())
	if err != nil {
		return "", err
	}
	var output []byte
	for {
		event, err := process.Next(ctx)
		switch {
		case errors.Is(err, io.EOF):
			return string(output), nil
		case err != nil:
			return "", err
		case event.Stream == machine.Stdout:
			output = append(output, event.Data...)
		}
	}
}
