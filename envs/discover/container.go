package discover

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"agent-sidecar/envs/transport/bootstrap"
	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/tomlfile"
)

// InContainer reports whether the machine is a container or a pod.
func (e *Entry) InContainer() bool { return e.Container != "" || e.Pod != "" }

func (e *Entry) target(env []string, searchPath string) bootstrap.Target {
	target := bootstrap.Target{SSH: e.SSH, SSHArgs: e.SSHArgs, Env: env, SearchPath: searchPath}
	if e.InContainer() {
		target.Container = &bootstrap.Container{Name: e.Container, Engine: e.Engine, User: e.User, Pod: e.Pod, Namespace: e.Namespace, Context: e.Context}
	}
	return target
}

var (
	plainName = lazy.Regexp(`^[a-zA-Z0-9][\w.-]*$`)
	userName  = lazy.Regexp(`^\w[\w.-]*(:\w[\w.-]*)?$`)
)

func (e *Entry) checkContainer(table *tomlfile.Key) error {
	if key, err := e.checkNames(); err != nil {
		return table.At(key).Wrap(err)
	}
	if e.Pod != "" && (e.Context == "" || e.Namespace == "") {
		return table.At("pod").Errorf("needs context and namespace, so that it always means the same pod; name both, or have `env add ID --pod %s` look them up", e.Pod)
	}
	return nil
}

// checkNames returns the key of a value that an engine would refuse, or take for an option.
func (e *Entry) checkNames() (key string, _ error) {
	for _, named := range [][2]string{{"pod", e.Pod}, {"container", e.Container}, {"namespace", e.Namespace}} {
		if key, name := named[0], named[1]; name != "" && !plainName().MatchString(name) {
			return key, fmt.Errorf("%.70q must be the name of one %s: letters and digits, with _ . or - among them", name, key)
		}
	}
	switch {
	case e.User != "" && !userName().MatchString(e.User):
		return "user", fmt.Errorf("%.70q must be a name or number, which :GROUP may follow", e.User)
	case e.Engine != "" && e.Engine != bootstrap.Docker && e.Engine != bootstrap.Podman:
		return "engine", fmt.Errorf("%.70q must be docker or podman", e.Engine)
	case e.Context != "" && e.Pod == "" && e.Container != "" && e.Engine != bootstrap.Docker:
		return "context", fmt.Errorf("needs pod, or engine = %q", bootstrap.Docker)
	}
	return "", nil
}

// Pin completes a new entry with all that decides, at this moment, which container it means:
// the engine, context and namespace, and the variables that choose a server.
// If offline, it contacts no host or engine. The Pool must have been given a Set.
func (p *Pool) Pin(ctx context.Context, e *Entry, offline bool) error {
	if e.Pod == "" && e.Context != "" {
		e.Engine = cmp.Or(e.Engine, bootstrap.Docker)
	}
	draft := *e
	if e.Pod != "" {
		draft.Context, draft.Namespace = cmp.Or(e.Context, "current"), cmp.Or(e.Namespace, "current")
	}
	if _, err := tableOf(draft); err != nil { // before any of it reaches a program
		return err
	}
	if err := e.pinKubeconfig(); err != nil {
		return err
	}
	if onlyReadsKubeconfig := e.Pod != "" && e.SSH == ""; !offline || onlyReadsKubeconfig {
		ctx, cancel := context.WithTimeout(ctx, e.ConnectTimeout())
		defer cancel()
		searchPath, err := p.LauncherSearchPath(ctx)
		if err != nil {
			return err
		}
		target := e.target(e.launcherEnv(*p.withheld.Load(), searchPath), searchPath)
		if err := target.Pin(ctx); err != nil {
			return fmt.Errorf("not added: %w", err)
		}
		e.Engine, e.Context, e.Namespace = target.Container.Engine, target.Container.Context, target.Container.Namespace
	}
	e.pinEngineHost()
	return nil
}

// pinKubeconfig keeps KUBECONFIG, even if it is empty: two files may each have a context of the same name.
func (e *Entry) pinKubeconfig() (err error) {
	if e.Pod == "" || e.SSH != "" {
		return nil
	}
	files := filepath.SplitList(os.Getenv("KUBECONFIG"))
	for i, file := range files {
		if file != "" && err == nil {
			files[i], err = filepath.Abs(file)
		}
	}
	e.Env = map[string]string{"KUBECONFIG": strings.Join(files, ":")}
	return err
}

// pinEngineHost keeps the variables that point an engine's client at a server.
// Only Docker takes an empty one for none, which protects its entry from a later value.
func (e *Entry) pinEngineHost() {
	if e.Pod != "" || e.SSH != "" {
		return
	}
	e.Env = map[string]string{}
	if e.Engine != bootstrap.Podman {
		e.Env["DOCKER_HOST"] = os.Getenv("DOCKER_HOST")
	}
	for _, name := range []string{"CONTAINER_HOST", "CONTAINER_CONNECTION"} {
		if value := os.Getenv(name); value != "" && e.Engine != bootstrap.Docker {
			e.Env[name] = value
		}
	}
}
