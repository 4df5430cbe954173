package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tomlfile"
)

// ProjectsName is the name, in the configuration folder, of the file that gives each project its machines.
const ProjectsName = "projects.toml"

const projectsVersion = 1

type projectsFile struct {
	Version  int `toml:"version"`
	Projects []struct {
		Path         string           `toml:"path"`
		Environments []projectMachine `toml:"environments"`
	} `toml:"projects"`
}

type projectMachine struct {
	ID      string `toml:"id"`
	Workdir string `toml:"workdir,omitempty"`
	Mirror  bool   `toml:"mirror,omitempty"`
}

// LoadProjects reads projects.toml, which need not exist.
func LoadProjects(configDir string) (envs.Projects, error) {
	var decoded projectsFile
	file, err := tomlfile.Read(filepath.Join(configDir, ProjectsName), &decoded)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decoded.check(file)
}

func parseProjects(path string, text []byte) (envs.Projects, *tomlfile.File, error) {
	var decoded projectsFile
	file, err := tomlfile.Parse(path, text, &decoded)
	if err != nil {
		return nil, nil, err
	}
	projects, err := decoded.check(file)
	return projects, file, err
}

func (f projectsFile) check(file *tomlfile.File) (projects envs.Projects, _ error) {
	if f.Version > projectsVersion {
		return nil, file.At("version").Errorf("a newer release wrote this file; this one reads version %d", projectsVersion)
	} else if err := file.Strict(); err != nil {
		return nil, err
	}
	for i, entry := range f.Projects {
		table := file.At("projects").Item(i)
		if err := checkFolder(entry.Path); err != nil {
			return nil, table.At("path").Wrap(err)
		} else if !table.At("environments").Present() {
			return nil, table.Errorf("%s needs a list of environments", entry.Path)
		}
		path, err := file.LocalPath(entry.Path)
		if err != nil {
			return nil, table.At("path").Wrap(err)
		}
		project := envs.Project{Path: machine.Path(path)}
		if slices.ContainsFunc(projects, func(other envs.Project) bool { return other.Path == project.Path }) {
			return nil, table.At("path").Errorf("%s is listed twice", entry.Path)
		}
		for j, m := range entry.Environments {
			if err := m.check(entry.Environments[:j]); err != nil {
				return nil, table.At("environments").Item(j).Wrap(err)
			}
			project.Selections = append(project.Selections, thread.Selection{EnvironmentID: m.ID, Mirror: m.Mirror}.In(m.Workdir))
		}
		projects = append(projects, project)
	}
	return projects, nil
}

func (m projectMachine) check(earlier []projectMachine) error {
	switch {
	case slices.ContainsFunc(earlier, func(other projectMachine) bool { return other.ID == m.ID }):
		return fmt.Errorf("%q is listed twice", m.ID)
	case m.ID == localID && (m.Workdir != "" || m.Mirror):
		return errors.New("local works in the thread's own folder, so it takes no workdir and is no mirror")
	case m.ID == localID:
		return nil
	case m.Workdir == "" && m.Mirror:
		return fmt.Errorf("the mirror on %s needs a workdir of its own", m.ID)
	case m.Workdir == "":
		return checkID(m.ID)
	}
	return cmp.Or(checkID(m.ID), checkFolder(m.Workdir))
}

func checkFolder(name string) error {
	if name != "~" && !strings.HasPrefix(name, "~/") && !strings.HasPrefix(name, "/") {
		return fmt.Errorf("%q must begin with / or ~/", name)
	}
	return nil
}

// EditProjects stores what change makes of the projects. It may alter their
// selections, and append projects. The rest of the file stays as it is.
func EditProjects(configDir string, change func(envs.Projects) (envs.Projects, error)) error {
	path := filepath.Join(configDir, ProjectsName)
	return tomlfile.Edit(path, func(text []byte) ([]byte, error) {
		before, file, err := parseProjects(path, text)
		if err != nil {
			return nil, err
		}
		own, _, _ := parseProjects(path, text) // for change to modify
		wanted, err := change(own)
		if err != nil {
			return nil, err
		}
		for i, old := range slices.Backward(before) { // so that the lines of the rest still hold
			if !reflect.DeepEqual(old, wanted[i]) {
				text = file.At("projects").Item(i).At("environments").Replace(text, listMachines(wanted[i]))
			}
		}
		for _, added := range wanted[len(before):] {
			if len(text) == 0 {
				text = fmt.Appendf(nil, "version = %d\n", projectsVersion)
			}
			name, _ := toml.Marshal(map[string]string{"path": string(added.Path)})
			text = tomlfile.Append(text, slices.Concat([]byte("[[projects]]\n"), name, listMachines(added)))
		}
		after, _, err := parseProjects(path, text)
		if err == nil && fmt.Sprint(after) != fmt.Sprint(wanted) {
			err = errors.New("its layout is too unusual")
		}
		if err != nil {
			return nil, fmt.Errorf("%s was not changed: %w", path, err)
		}
		return text, nil
	})
}

func listMachines(p envs.Project) []byte {
	var list struct {
		Environments []projectMachine `toml:"environments,inline,multiline"`
	}
	for _, s := range p.Selections {
		list.Environments = append(list.Environments, projectMachine{s.EnvironmentID, s.Folder(), s.Mirror})
	}
	text, _ := toml.Marshal(list) // of strings and booleans
	return text
}
