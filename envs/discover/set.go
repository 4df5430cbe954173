// Package discover finds out which machines the user has named, in
// environments.toml or in variables, and keeps a connection to each.
package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agent-sidecar/internal/home"
	"agent-sidecar/internal/tomlfile"
)

// Name is the file's name in the configuration folder.
const Name = "environments.toml"

// The ids that no entry may have, and the one that variables give their machine.
const (
	localID    = "local"
	noneID     = "none"
	variableID = "remote"
)

// A Set is the machines from one source.
type Set struct {
	// Source is the file or variable that they came from, if any did.
	Source string `toml:"-"`
	// Default is the id to select first, or empty if none is to be selected.
	Default      string  `toml:"default"`
	IncludeLocal bool    `toml:"include_local"`
	Local        Rules   `toml:"local"`
	Remotes      []Entry `toml:"environments"`
}

func newSet(path string) *Set { return &Set{Source: path, IncludeLocal: true} }

// InFile reports whether Source is a file.
func (s *Set) InFile() bool { return filepath.Base(s.Source) == Name }

// IDs lists the machines: local, if it is one, and then the rest as they were written.
func (s *Set) IDs() []string {
	var ids []string
	if s.IncludeLocal {
		ids = append(ids, localID)
	}
	for _, entry := range s.Remotes {
		ids = append(ids, entry.ID)
	}
	return ids
}

// Route says briefly, and with no secret, how a machine is reached.
func (s *Set) Route(id string) string {
	for _, entry := range s.Remotes {
		if entry.ID == id {
			return entry.route()
		}
	}
	return "this machine"
}

// Narrow drops all machines but the named ones.
func (s *Set) Narrow(ids []string) error {
	known := s.IDs()
	for _, id := range ids {
		if !slices.Contains(known, id) {
			return fmt.Errorf("there is no machine %q; %s has %q", id, cmp.Or(s.Source, "this machine"), known)
		}
	}
	s.IncludeLocal = slices.Contains(ids, localID)
	s.Remotes = slices.DeleteFunc(s.Remotes, func(e Entry) bool { return !slices.Contains(ids, e.ID) })
	if !slices.Contains(ids, s.Default) {
		s.Default = ""
	}
	return nil
}

// Find reads the first source that exists: the rendezvous variables,
// environments.toml in configDir or else in $CODEX_HOME, or the URL variable.
func Find(configDir string) (*Set, error) {
	if set, err := fromRendezvousVariables(); set != nil || err != nil {
		return set, err
	}
	for _, dir := range []string{configDir, os.Getenv("CODEX_HOME")} {
		if dir == "" {
			continue
		}
		set := newSet(filepath.Join(dir, Name))
		file, err := tomlfile.Read(set.Source, set)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = set.check(file)
		}
		return set, err
	}
	return fromURLVariable()
}

// Variable returns the value of AGENT_SIDECAR_name, or else of CODEX_name, and which it was.
func Variable(name string) (value, fullName string) {
	for _, prefix := range []string{"AGENT_SIDECAR_", "CODEX_"} {
		if value := strings.TrimSpace(os.Getenv(prefix + name)); value != "" {
			return value, prefix + name
		}
	}
	return "", "AGENT_SIDECAR_" + name
}

func fromRendezvousVariables() (*Set, error) {
	entry := Entry{ID: variableID}
	var set, unset []string
	for _, v := range []struct {
		name  string
		value *string
	}{{"REGISTRY_URL", &entry.Rendezvous}, {"ENVIRONMENT_ID", &entry.RendezvousID}, {"AUTH_TOKEN", &entry.Token}} {
		var name string
		if *v.value, name = Variable("EXEC_SERVER_NOISE_" + v.name); *v.value != "" {
			set = append(set, name)
		} else {
			unset = append(unset, name)
		}
	}
	switch {
	case len(set) == 0:
		return nil, nil
	case len(unset) > 0:
		return nil, fmt.Errorf("%s is set, so %s must be too", set[0], strings.Join(unset, " and "))
	}
	entry.ExecutorKey, _ = Variable("EXEC_SERVER_NOISE_EXECUTOR_PUBLIC_KEY")
	entry.AccountID, _ = Variable("EXEC_SERVER_NOISE_CHATGPT_ACCOUNT_ID")
	return only(entry, set[0])
}

func fromURLVariable() (*Set, error) {
	url, name := Variable("EXEC_SERVER_URL")
	switch {
	case url == "":
		return &Set{Default: localID, IncludeLocal: true}, nil
	case strings.EqualFold(url, noneID):
		return &Set{Source: name}, nil
	}
	token, _ := Variable("EXEC_SERVER_TOKEN")
	return only(Entry{ID: variableID, URL: url, Token: token}, name)
}

func only(entry Entry, variable string) (*Set, error) {
	if err := entry.checkAddress(); err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	return &Set{Source: variable, Default: entry.ID, Remotes: []Entry{entry}}, nil
}

// check validates a decoded file, and fills in its defaults and local paths.
func (s *Set) check(file *tomlfile.File) error {
	if err := cmp.Or(file.Strict(), s.Local.check(file.At("local"), home.Expand)); err != nil {
		return err
	}
	seen := map[string]bool{}
	for i := range s.Remotes {
		entry, key := &s.Remotes[i], file.At("environments").Item(i)
		if err := entry.check(file, key); err != nil {
			return err
		}
		if seen[entry.ID] {
			return key.At("id").Errorf("%q is used twice", entry.ID)
		}
		seen[entry.ID] = true
	}

	switch key := file.At("default"); {
	case strings.EqualFold(s.Default, noneID):
		s.Default = ""
	case key.Present():
		return key.OneOf(append(s.IDs(), noneID)...)
	case s.IncludeLocal:
		s.Default = localID
	}
	return nil
}
