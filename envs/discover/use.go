package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// ErrNoProject is the answer to a folder that is too wide to be a project.
var ErrNoProject = errors.New("this folder holds your home folder, so it cannot be a project; go to the project's folder first")

// projectMarks show that a folder without git is a project all the same.
var projectMarks = strings.Fields(".hg .jj AGENTS.md CMakeLists.txt Cargo.toml Makefile build.gradle go.mod package.json pom.xml pyproject.toml")

// projectAt returns the nearest folder, from here up, that projects.toml lists or that is a git
// repository; or else here, which may not be evident as a project. It returns "" for a home folder.
func (p *Pool) projectAt(here machine.Path) (project machine.Path, evident bool, _ error) {
	userHome, homeErr := os.UserHomeDir()
	projects, err := LoadProjects(p.configDir)
	if err := cmp.Or(homeErr, err); err != nil {
		return "", false, err
	}
	has := func(dir machine.Path, name string) bool {
		_, err := os.Lstat(string(dir.Resolve(name)))
		return err == nil
	}
	here = sandbox.FollowLinks(here)
	for dir := here; !dir.Contains(sandbox.FollowLinks(machine.Path(userHome))); dir = dir.Dir() {
		if has(dir, ".git") || slices.ContainsFunc(projects, func(p envs.Project) bool { return sandbox.FollowLinks(p.Path) == dir }) {
			return dir, true, nil
		}
		project = here
	}
	return project, project != "" && slices.ContainsFunc(projectMarks, func(name string) bool { return has(here, name) }), nil
}

// project returns the project that holds a folder, and the machines as they are now written.
func (p *Pool) project(dir machine.Path) (machine.Path, *envs.Manager, error) {
	project, _, err := p.projectAt(dir)
	if err != nil {
		return "", nil, err
	} else if project == "" {
		return "", nil, ErrNoProject
	}
	manager, err := p.Load(*p.withheld.Load())
	return project, manager, err
}

// editProject changes the project at dir. A new one begins with the machines that its threads had.
func (p *Pool) editProject(dir machine.Path, m *envs.Manager, change func(*envs.Project) error) error {
	return EditProjects(p.configDir, func(projects envs.Projects) (envs.Projects, error) {
		i := projects.Index(dir)
		if i < 0 || sandbox.FollowLinks(projects[i].Path) != sandbox.FollowLinks(dir) {
			i, projects = len(projects), append(projects, envs.Project{Path: dir, Selections: projects.Defaults(m, dir)})
		}
		return projects, change(&projects[i])
	})
}

// A Use gives a project one machine.
type Use struct {
	// Project is the project's folder, or one below it.
	Project   machine.Path
	Selection thread.Selection
	Primary   bool
	// Unseen means that the machine is not to be contacted.
	Unseen bool
}

// Assign carries out a Use, and says what came of it. The Pool must have been given a Set.
func (p *Pool) Assign(ctx context.Context, u Use) (report string, _ error) {
	project, manager, err := p.project(u.Project)
	if err != nil {
		return "", err
	}
	u.Project = project
	if _, known := manager.Environment(u.Selection.EnvironmentID); !known {
		return "", fmt.Errorf("there is no machine %q; add it with: agent-sidecar env add %[1]s", u.Selection.EnvironmentID)
	}
	if err := u.keepFolder(p.configDir); err != nil {
		return "", err
	}
	found, err := u.findFolder(ctx, manager)
	if err != nil {
		return "", err
	}
	err = p.editProject(project, manager, func(edited *envs.Project) error {
		edited.Selections = u.placeAmong(edited.Selections)
		report = fmt.Sprintf("%sThreads in %s now work on %s.", found, project, strings.Join(idsOf(edited.Selections), ", "))
		return nil
	})
	return report, err
}

// Unassign takes a machine from the project that holds dir, and says so. The Pool must have been given a Set.
func (p *Pool) Unassign(dir machine.Path, id string) (report string, _ error) {
	project, manager, err := p.project(dir)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("New threads in %s no longer work on %s.", project, id), p.editProject(project, manager, func(edited *envs.Project) error {
		i := slices.Index(idsOf(edited.Selections), id)
		if i < 0 {
			return fmt.Errorf("%s does not use %q, but %q", project, id, idsOf(edited.Selections))
		} else if err := CheckSpare(*edited, id); err != nil {
			return err
		}
		edited.Selections = slices.Delete(edited.Selections, i, i+1)
		return nil
	})
}

func idsOf(selections []thread.Selection) (ids []string) {
	for _, selection := range selections {
		ids = append(ids, selection.EnvironmentID)
	}
	return ids
}

// keepFolder fills in the folder that the project has on the machine, unless another is asked for.
func (u *Use) keepFolder(configDir string) error {
	projects, err := LoadProjects(configDir)
	if i := projects.Index(u.Project); i >= 0 && sandbox.FollowLinks(projects[i].Path) == u.Project && u.Selection.Folder() == "" {
		for _, had := range projects[i].Selections {
			if had.EnvironmentID == u.Selection.EnvironmentID && had.Folder() != "" && (had.Mirror || !u.Selection.Mirror) {
				u.Selection = had
			}
		}
	}
	return err
}

// findFolder settles the selection's folder, and says what it is.
func (u *Use) findFolder(ctx context.Context, m *envs.Manager) (found string, _ error) {
	s := &u.Selection
	env, _ := m.Environment(s.EnvironmentID)
	if s.EnvironmentID == thread.LocalID {
		return "", nil
	}
	configured := m.Configured(s.EnvironmentID)
	readOnly := configured.Config.SandboxMode == sandbox.ReadOnly
	if s.Folder() == "" && !s.Mirror && !u.Unseen {
		info, err := env.Info(ctx)
		if err != nil {
			return "", err
		}
		checkout, err := FindCheckout(ctx, env, u.Project, configured.CwdOn(info))
		if checkout != "" || err != nil {
			*s = s.In(string(checkout))
			return fmt.Sprintf("%s already has a checkout of this project, in %s. It is not kept in step with this one.\n", env.ID(), checkout), err
		}
	}
	if s.Folder() == "" {
		if readOnly && !s.Mirror { // such as production, where no source should appear unasked
			return env.ID() + " is read-only, so it gets no mirror.\n", nil
		}
		home := "~"
		if !u.Unseen {
			var err error
			if home, err = WritableHome(ctx, env); err != nil {
				return "", err
			}
		}
		*s = s.In(MirrorFolder(home, u.Project, env.ID()))
		s.Mirror = true
	}
	found = fmt.Sprintf("%s works in %s.\n", env.ID(), s.Folder())
	if s.Mirror {
		found = fmt.Sprintf("%s gets a mirror of this project, in %s. Ignored files, secrets and .git stay here.\n", env.ID(), s.Folder())
	}
	if u.Unseen || readOnly && !s.Mirror {
		return found, nil
	}
	info, err := env.Info(ctx)
	if err != nil {
		return "", err
	}
	if len(sandbox.DefaultRoots(s.CwdOn(info), info)) == 0 {
		return "", fmt.Errorf("%s holds the home folder of %s, which the sandbox does not make writable; name a folder below it", s.Folder(), env.ID())
	}
	if err := CheckWritable(ctx, env, s.CwdOn(info), s.Mirror); err != nil {
		return "", fmt.Errorf("%w; name one with: agent-sidecar env use %s:PATH [--mirror]", err, env.ID())
	}
	return found, nil
}

func (u Use) placeAmong(selections []thread.Selection) []thread.Selection {
	at := slices.Index(idsOf(selections), u.Selection.EnvironmentID)
	if at < 0 {
		at = len(selections)
	} else {
		selections = slices.Delete(selections, at, at+1)
	}
	if u.Primary {
		at = 0
	}
	return slices.Insert(selections, at, u.Selection)
}
