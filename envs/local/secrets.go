package local

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// settleTime is how old a folder's mtime must be to prove that the folder has not changed.
const settleTime = 2 * time.Second

// dependencyFolders are large, and hold other people's examples. Only their top is searched.
var dependencyFolders = []string{".venv", "node_modules", "site-packages", "target", "vendor", "venv"}

// toolFolders hold nothing that a person has put there.
var toolFolders = []string{".git", ".hg", "__pycache__"}

// Secrets returns the values in this machine's variables and secret files.
func (l *Machine) Secrets(ctx context.Context, search envs.SecretSearch, profile sandbox.Profile) ([]secret.Value, error) {
	home := l.info().Home
	exists := func(path machine.Path) bool {
		_, err := os.Stat(string(path)) // far cheaper than a read under a profile
		return err == nil
	}
	paths := slices.DeleteFunc(envs.HomeSecretFiles(home), func(path machine.Path) bool { return !exists(path) })
	for _, root := range envs.WithRepositories(search.Roots, home, exists) {
		folders := search.Folders
		if root.Contains(home) {
			folders = 1 // it is no project, and on macOS each protected folder would raise a prompt
		}
		paths = append(paths, l.secretFiles.below(ctx, root, folders)...)
	}
	if search.Folders < envs.FullSearch { // keys are large, and seldom change
		paths = slices.DeleteFunc(paths, func(path machine.Path) bool { return secret.IsKeyFile(string(path)) })
	}
	found, err := envs.ReadSecrets(ctx, l.files, paths, profile)
	return slices.Concat(found, l.secretVariables(), l.login.secrets()), err
}

// inheritableSecrets leaves out what no command can have, so that it is not sent to a client either.
func inheritableSecrets(variables []string) []secret.Value {
	return secret.InVariables(slices.DeleteFunc(variables, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return matchesAny(envs.OwnCredentials, name)
	}))
}

// A secretFileFinder walks folders for files such as .env, and lists again only those that have changed.
type secretFileFinder struct {
	folders sync.Map // *folderListing by path
	holders sync.Map // the paths of the folders in which a file has been found
}

type folderListing struct {
	modified time.Time // zero if it was too recent to trust
	files    []machine.Path
	folders  []string
}

// below searches at most limit folders, nearest first, and those where an earlier search found a file.
func (f *secretFileFinder) below(ctx context.Context, root machine.Path, limit int) (files []machine.Path) {
	queue := []string{string(root)}
	for next := 0; next < min(len(queue), limit) && ctx.Err() == nil; next++ {
		listing := f.list(queue[next])
		// The root may have any name.
		if next == 0 || !slices.Contains(dependencyFolders, filepath.Base(queue[next])) {
			queue = append(queue, listing.folders...)
		}
		if len(listing.files) > 0 {
			f.holders.Store(machine.Path(queue[next]), nil)
		}
	}
	for folder := range f.holders.Range {
		if folder := folder.(machine.Path); root.Contains(folder) {
			files = append(files, f.list(string(folder)).files...)
		}
	}
	return files
}

func (f *secretFileFinder) list(folder string) *folderListing {
	info, err := os.Stat(folder)
	if err != nil {
		return &folderListing{}
	}
	if known, ok := f.folders.Load(folder); ok && known.(*folderListing).modified.Equal(info.ModTime()) {
		return known.(*folderListing)
	}
	listing := &folderListing{}
	if time.Since(info.ModTime()) > settleTime {
		listing.modified = info.ModTime()
	}
	entries, _ := os.ReadDir(folder) // what we cannot list, no command can either
	for _, entry := range entries {
		switch name := entry.Name(); {
		case entry.IsDir() && !slices.Contains(toolFolders, name):
			listing.folders = append(listing.folders, filepath.Join(folder, name))
		case !entry.IsDir() && secret.HoldsSecrets(name):
			listing.files = append(listing.files, machine.Path(filepath.Join(folder, name)))
		}
	}
	f.folders.Store(folder, listing)
	return listing
}
