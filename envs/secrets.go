package envs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// How many folders a search looks into: at each step and after output, and once in a turn.
const (
	QuickSearch = 32
	FullSearch  = 50_000
)

// OwnCredentials match the variables that reach executors and rendezvous services. No policy lets a child inherit them.
var OwnCredentials = []string{"AGENT_SIDECAR_*TOKEN", "AGENT_SIDECAR_*KEY", "CODEX_*TOKEN", "CODEX_API_KEY"}

// maxSecretFiles bounds the files that one search reads.
const maxSecretFiles = 1000

// A SecretSearch says where to look for files such as .env.
type SecretSearch struct {
	Roots []machine.Path
	// Folders is how many to look into below each root, nearest first.
	Folders int
}

// WithRepositories adds to roots the repositories that they lie in, unless one holds the home folder.
func WithRepositories(roots []machine.Path, home machine.Path, exists func(machine.Path) bool) []machine.Path {
	all := slices.Clone(roots)
	for _, root := range roots {
		for dir := root.Dir(); dir != "/" && !dir.Contains(home); dir = dir.Dir() {
			if !slices.Contains(all, dir) && exists(dir.Resolve(".git")) {
				all = append(all, dir)
			}
		}
	}
	return all
}

// HomeSecretFiles returns where package registries keep their tokens below home.
func HomeSecretFiles(home machine.Path) (paths []machine.Path) {
	if home != "" {
		for _, name := range secret.HomeFiles {
			paths = append(paths, home.Resolve(name))
		}
	}
	return paths
}

// ReadSecrets returns the values in those of the files that profile lets it read. With too many files
// such as .env it fails, since the values of the rest would not be masked. A key is also known by its form.
func ReadSecrets(ctx context.Context, files ExecutorFileSystem, paths []machine.Path, profile sandbox.Profile) (found []secret.Value, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	slices.SortFunc(paths, func(a, b machine.Path) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	var settings, keys []machine.Path // keys come last, since test data may hold any number
	for _, path := range slices.Compact(paths) {
		if secret.IsKeyFile(string(path)) {
			keys = append(keys, path)
		} else if profile.CheckRead(path) == nil {
			settings = append(settings, path)
		}
	}
	if len(settings) > maxSecretFiles {
		return nil, fmt.Errorf("there are over 1,000 secret files, such as %s; hide those that are not needed with deny_read", settings[maxSecretFiles])
	}
	paths = slices.Concat(settings, keys)
	read, err := files.Read(ctx, paths[:min(len(paths), maxSecretFiles)], secret.MaxFileSize, profile)
	for _, file := range read {
		found = append(found, secret.InFile(string(file.Path), file.Data)...)
	}
	return found, err
}
