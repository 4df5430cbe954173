package remote

import (
	"context"
	"errors"
	"io"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// Secrets returns the values to mask on the machine.
func (r *Machine) Secrets(ctx context.Context, search envs.SecretSearch, profile sandbox.Profile) ([]secret.Value, error) {
	return r.secrets(ctx, search, false, profile)
}

func (r *Machine) secrets(ctx context.Context, search envs.SecretSearch, standing bool, profile sandbox.Profile) ([]secret.Value, error) {
	if ours, err := r.supports(ctx, execproto.CanFindSecrets); err != nil {
		return nil, err
	} else if !ours {
		return r.codexSecrets(ctx, search, profile)
	}
	confined, err := confine(profile)
	if err != nil {
		return nil, err
	}
	params := execproto.SecretsParams{Roots: search.Roots, Folders: search.Folders, Standing: standing, Confined: confined}
	found, err := query(ctx, r, execproto.EnvironmentSecrets, params)
	return found.Values, err
}

// codexSecrets does with Codex's methods what our executor does in one request.
// That takes several round trips, so it is done for a full search only.
func (r *Machine) codexSecrets(ctx context.Context, search envs.SecretSearch, profile sandbox.Profile) ([]secret.Value, error) {
	info, err := r.Info(ctx)
	if err != nil || search.Folders < envs.FullSearch {
		return nil, err
	}
	paths := envs.HomeSecretFiles(info.Home)
	exists := func(path machine.Path) bool {
		files, err := r.files.Read(ctx, []machine.Path{path}, 0, profile)
		return err == nil && (files[0].Kind == machine.Directory || files[0].Kind == machine.Regular)
	}
	for _, root := range envs.WithRepositories(search.Roots, info.Home, exists) {
		limits := machine.WalkLimits{Depth: 4, Entries: execproto.MaxWalkEntries, SkipHidden: true}
		if root.Contains(info.Home) {
			limits.Depth = 1
		}
		entries, _, _ := r.files.Walk(ctx, root, limits, profile) // a root may be missing
		for _, entry := range entries {
			if entry.Kind != machine.Directory && secret.HoldsSecrets(string(entry.Path)) {
				paths = append(paths, entry.Path)
			}
		}
	}
	inFiles, err := envs.ReadSecrets(ctx, &r.files, paths, profile)
	if err != nil {
		return nil, err
	}
	variables, err := r.variables(ctx)
	return append(inFiles, secret.InVariables(variables)...), err
}

// variables runs env, since Codex's protocol has no request for them.
func (r *Machine) variables(ctx context.Context) ([]string, error) {
	process, err := r.Start(ctx, machine.Command{
		Argv: []string{"/usr/bin/env"}, Cwd: "/", EnvPolicy: &machine.EnvPolicy{Inherit: "all", IgnoreDefaultExcludes: true},
	}, sandbox.Unconfined())
	if err != nil {
		return nil, err
	}
	var output strings.Builder
	for {
		event, err := process.Next(ctx)
		if errors.Is(err, io.EOF) {
			return strings.Split(output.String(), "\n"), nil
		} else if err != nil {
			return nil, err
		}
		output.Write(event.Data)
	}
}
