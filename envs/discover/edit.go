package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tomlfile"
)

// Add appends an entry to environments.toml in configDir, if the result is valid,
// and returns what the file then holds. Comments, line ends and links stay as they are.
func Add(configDir string, entry Entry) (set *Set, _ error) {
	table, err := tableOf(entry)
	if err != nil {
		return nil, err
	}
	err = edit(configDir, func(old *Set, _ *tomlfile.File, text []byte) (_ []byte, err error) {
		if slices.Contains(old.IDs(), entry.ID) {
			return nil, fmt.Errorf("%s has a machine %q already; change it there, or give it to a project with env use", old.Source, entry.ID)
		}
		text = tomlfile.Append(text, table)
		if set, _, err = parse(old.Source, text); err != nil {
			return nil, fmt.Errorf("cannot append a table to this file; add the entry by hand: %w", err)
		}
		return text, nil
	})
	return set, err
}

// tableOf returns the text of a new entry, if it is valid.
func tableOf(entry Entry) ([]byte, error) {
	table, err := toml.Marshal(map[string][]Entry{"environments": {entry}})
	if err != nil {
		return nil, err
	}
	if _, _, err := parse(Name, table); err != nil {
		_, cause, _ := strings.Cut(err.Error(), ": environments") // the place is in no file
		return nil, fmt.Errorf("not added: %s", strings.TrimLeft(cause, ".: "))
	}
	return table, nil
}

// Remove takes an entry out of environments.toml in configDir, and out of every project.
func Remove(configDir, id string) error {
	cut := func(old *Set, file *tomlfile.File, text []byte) ([]byte, error) {
		i := slices.IndexFunc(old.Remotes, func(e Entry) bool { return e.ID == id })
		if i < 0 {
			return nil, fmt.Errorf("%s has no entry for %q", old.Source, id)
		} else if old.Default == id {
			return nil, file.At("default").Errorf("%q is the default machine; name another there first", id)
		}
		without := file.At("environments").Item(i).Replace(text, nil)
		old.Remotes = append([]Entry(nil), slices.Delete(old.Remotes, i, i+1)...)
		if after, _, err := parse(old.Source, without); err != nil || !reflect.DeepEqual(after, old) {
			return nil, fmt.Errorf("the layout of %s is too unusual; remove the entry by hand", old.Source)
		}
		return without, nil
	}
	projects, err := LoadProjects(configDir) // before either file is changed
	for _, p := range projects {
		err = errors.Join(err, CheckSpare(p, id))
	}
	if err != nil {
		return err
	}
	if err := edit(configDir, cut); err != nil {
		return err
	}
	return EditProjects(configDir, func(projects envs.Projects) (envs.Projects, error) {
		for i, p := range projects {
			projects[i].Selections = slices.DeleteFunc(p.Selections, func(s thread.Selection) bool { return s.EnvironmentID == id })
		}
		return projects, nil
	})
}

// CheckSpare fails if a project has no machine but that one, since its threads could then do nothing.
func CheckSpare(p envs.Project, id string) error {
	if len(p.Selections) == 1 && p.Selections[0].EnvironmentID == id {
		return fmt.Errorf("%s is the only machine of %s; first give that another, by running there: agent-sidecar env use ID", id, p.Path)
	}
	return nil
}

// edit refuses to make a file that would hide the machines that are in use.
func edit(configDir string, change func(old *Set, file *tomlfile.File, text []byte) ([]byte, error)) error {
	path := filepath.Join(configDir, Name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		switch inUse, err := Find(configDir); {
		case err != nil:
			return err
		case inUse.InFile():
			return fmt.Errorf("%s is in use, and a new %s would hide it; copy or link it there first", inUse.Source, path)
		case inUse.Source != "":
			return fmt.Errorf("%s names the machines, and cannot be combined with %s; unset it first", inUse.Source, Name)
		}
	}
	return tomlfile.Edit(path, func(text []byte) ([]byte, error) {
		set, file, err := parse(path, text)
		if err != nil {
			return nil, err
		}
		return change(set, file, text)
	})
}

func parse(path string, text []byte) (*Set, *tomlfile.File, error) {
	set := newSet(path)
	file, err := tomlfile.Parse(path, text, set)
	if err != nil {
		return nil, nil, err
	}
	return set, file, set.check(file)
}
