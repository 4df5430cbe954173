// Package stage sets up what a sidecar needs in order to run without a model
// key or a second computer: scratch folders, a configuration, a real
// exec-server for each remote environment, and the scripted model.
package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// MachineVariable holds, for every command, the id of the machine that it runs on.
const MachineVariable = "HARNESS_MACHINE"

// Files maps relative paths to texts. A text that starts with #! is made executable.
type Files = map[string]string

// A Plan says what to set up. The zero Plan is an empty local workspace and a model.
type Plan struct {
	Files Files `toml:"files"`
	// Config is config.toml, to which the scripted provider is added.
	// In it and in Home, {{dir:ID}} stands for an environment's folder.
	Config string `toml:"config"`
	// Home holds further files of the sidecar's home. They replace those that the stage writes.
	Home    Files    `toml:"home"`
	WireAPI string   `toml:"wire_api"`
	NoModel bool     `toml:"no_model"`
	Remotes []Remote `toml:"environments"`

	// Env is added to the environment of the sidecar and the exec-servers.
	Env []string `toml:"-"`
	// Parent holds the scratch folders, in place of the temporary folder, which sandboxes may write.
	Parent string `toml:"-"`
	// OwnTemp gives the sidecar and the exec-servers a TMPDIR that goes with the stage.
	OwnTemp bool `toml:"-"`
}

// A Remote is an environment that is reached through the relay.
type Remote struct {
	ID    string `toml:"id"`
	Files Files  `toml:"files"`
	Down  bool   `toml:"down"` // its exec-server is not started
}

// A Stage is a Plan carried out. It is safe for concurrent use.
type Stage struct {
	Root  string // holds everything
	Home  string // the sidecar's
	Model *scripted.Server

	plan      Plan
	program   string
	executors map[string]*executor
}

// New sets the stage. The program is the agent-sidecar binary.
func New(ctx context.Context, program string, plan Plan) (*Stage, error) {
	root, err := os.MkdirTemp(plan.Parent, "as-") // short, for the sockets' sake
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, err
	}
	s := &Stage{Root: root, Home: filepath.Join(root, "home"), plan: plan, program: program, executors: map[string]*executor{}}
	if err := s.setUp(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stage) setUp(ctx context.Context) (err error) {
	if s.Model, err = scripted.Start(); err != nil {
		return err
	}
	if err := errors.Join(write(s.Dir(thread.LocalID), s.plan.Files), write(s.userHome(thread.LocalID), nil)); err != nil {
		return err
	}
	if temp := filepath.Join(s.Root, "tmp"); s.plan.OwnTemp {
		s.plan.Env = append([]string{"TMPDIR=" + temp}, s.plan.Env...)
		if err := os.Mkdir(temp, 0o700); err != nil {
			return err
		}
	}
	for _, remote := range s.plan.Remotes {
		if err := s.addRemote(ctx, remote); err != nil {
			return fmt.Errorf("machine %q: %w", remote.ID, err)
		}
	}
	return s.writeHome()
}

func (s *Stage) addRemote(ctx context.Context, remote Remote) error {
	id := remote.ID
	if id == thread.LocalID || s.executors[id] != nil || !filepath.IsLocal(id) || strings.ContainsAny(id, "/.") {
		return errors.New("an id must be a plain name, used once, and not local")
	}
	socket := filepath.Join(s.Root, "run", id, "s")
	s.executors[id] = &executor{program: s.program, socket: socket, dir: s.Dir(id), env: s.environ(id)}
	err := errors.Join(write(s.Dir(id), remote.Files), write(s.userHome(id), nil), os.MkdirAll(filepath.Dir(socket), 0o700))
	if err != nil || remote.Down {
		return err
	}
	return s.StartRemote(ctx, id)
}

func (s *Stage) writeHome() error {
	type table = map[string]any
	home := Files{"config.toml": s.config()}
	var environments []table
	for _, remote := range s.plan.Remotes {
		environments = append(environments, table{
			"id": remote.ID, "workdir": s.Dir(remote.ID),
			"program": s.program, "args": []string{"stdio-to-uds", s.Socket(remote.ID)},
			"initialize_timeout_sec": 60.0, // a loaded machine is not a dead one
		})
	}
	text, err := toml.Marshal(table{"default": thread.LocalID, "environments": environments})
	if err != nil {
		return err
	}
	if len(environments) > 0 {
		home["environments.toml"] = string(text)
	}
	for name, text := range s.plan.Home {
		home[name] = s.Expand(text)
	}
	return write(s.Home, home)
}

// config selects the scripted model, with those keys that the plan does not set itself.
func (s *Stage) config() string {
	own := s.Expand(s.plan.Config)
	if s.plan.NoModel {
		return own
	}
	var keys map[string]any
	_ = toml.Unmarshal([]byte(own), &keys) // it is the sidecar that should report a mistake
	var config strings.Builder
	for line := range strings.Lines(s.Model.Config(s.plan.WireAPI)) {
		if key, _, _ := strings.Cut(line, " = "); keys[key] == nil {
			config.WriteString(line)
		}
	}
	return config.String() + own
}

// Dir returns the workspace of an environment.
func (s *Stage) Dir(id string) string { return filepath.Join(s.Root, "work", id) }

// Dirs returns the workspace of each environment.
func (s *Stage) Dirs() map[string]string {
	dirs := map[string]string{thread.LocalID: s.Dir(thread.LocalID)}
	for id := range s.executors {
		dirs[id] = s.Dir(id)
	}
	return dirs
}

// Path returns where a file is: "a.txt" is local, and "devbox:a.txt" remote.
func (s *Stage) Path(name string) string {
	if id, rest, ok := strings.Cut(name, ":"); ok && (id == thread.LocalID || s.executors[id] != nil) {
		return filepath.Join(s.Dir(id), rest)
	}
	return filepath.Join(s.Dir(thread.LocalID), name)
}

// Expand replaces each {{dir:ID}} in text.
func (s *Stage) Expand(text string) string {
	for id, dir := range s.Dirs() {
		text = strings.ReplaceAll(text, "{{dir:"+id+"}}", dir)
	}
	return text
}

// Variables returns what a sidecar on this stage needs in its environment.
func (s *Stage) Variables() map[string]string {
	return map[string]string{"AGENT_SIDECAR_HOME": s.Home, "HOME": s.userHome(thread.LocalID), MachineVariable: thread.LocalID}
}

// Environ returns the whole environment for a sidecar on this stage.
func (s *Stage) Environ() []string {
	return append(s.environ(thread.LocalID), "AGENT_SIDECAR_HOME="+s.Home)
}

// environ is this process's environment, less what would lead to the user's own settings, keys or machines.
func (s *Stage) environ(id string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc([]string{"AGENT_SIDECAR_", "CODEX_", "OPENAI_", "ANTHROPIC_", "XDG_"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		})
	})
	return append(append(env, "HOME="+s.userHome(id), MachineVariable+"="+id), s.plan.Env...)
}

func (s *Stage) userHome(id string) string { return filepath.Join(s.Root, "user", id) }

// Stop ends the exec-servers and the model, and leaves the folders.
func (s *Stage) Stop() {
	for _, executor := range s.executors {
		executor.stop()
	}
	if s.Model != nil {
		s.Model.Close()
	}
}

// Close is Stop, and removes the folders too.
func (s *Stage) Close() error {
	s.Stop()
	// A command may have left read-only folders, as Go's module cache does.
	_ = filepath.WalkDir(s.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(s.Root)
}

func write(dir string, files Files) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the file %q would lie outside its folder", name)
		}
		path, mode := filepath.Join(dir, name), os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode)); err != nil {
			return err
		}
	}
	return nil
}
