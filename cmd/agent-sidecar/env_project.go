package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/settings"
)

// withProject returns the project at dir. A new one begins with the machines that its threads had.
func withProject(projects envs.Projects, dir machine.Path, m *envs.Manager) (envs.Projects, *envs.Project) {
	i := projects.Index(dir)
	if i < 0 || sandbox.FollowLinks(projects[i].Path) != sandbox.FollowLinks(dir) {
		had := (&settings.Setup{Manager: m, Projects: projects}).Defaults(dir)
		i, projects = len(projects), append(projects, envs.Project{Path: dir, Selections: had})
	}
	return projects, &projects[i]
}

// projectMarks show that a folder without git is a project all the same.
var projectMarks = strings.Fields(".hg .jj AGENTS.md CMakeLists.txt Cargo.toml Makefile build.gradle go.mod package.json pom.xml pyproject.toml")

// projectHere returns the nearest folder, from the cwd up, that projects.toml lists or that is a git
// repository; or else the cwd, which may not be evident as a project. It returns "" for a home folder.
func projectHere() (project machine.Path, evident bool, _ error) {
	cwd, cwdErr := os.Getwd()
	userHome, homeErr := os.UserHomeDir()
	projects, err := loadProjects()
	if err := cmp.Or(cwdErr, homeErr, err); err != nil {
		return "", false, err
	}
	has := func(dir machine.Path, name string) bool {
		_, err := os.Lstat(string(dir.Resolve(name)))
		return err == nil
	}
	here := sandbox.FollowLinks(machine.Path(cwd))
	for dir := here; !dir.Contains(sandbox.FollowLinks(machine.Path(userHome))); dir = dir.Dir() {
		if has(dir, ".git") || slices.ContainsFunc(projects, func(p envs.Project) bool { return sandbox.FollowLinks(p.Path) == dir }) {
			return dir, true, nil
		}
		project = here
	}
	return project, project != "" && slices.ContainsFunc(projectMarks, func(name string) bool { return has(here, name) }), nil
}

func loadProjects() (envs.Projects, error) {
	dirs, err := home.Find()
	if err != nil {
		return nil, err
	}
	return discover.LoadProjects(dirs.Config)
}
