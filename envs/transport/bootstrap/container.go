package bootstrap

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport"
)

// The engines that a Container can name.
const (
	Docker = "docker"
	Podman = "podman"
)

// ErrNoContainer means that the engine has answered, and has none of that name.
var ErrNoContainer = errors.New("there is no container")

// shortID is how much of a container's id the engines print.
const shortID = 12

// A Container is Docker's or Podman's or, if Pod is set, part of a Kubernetes pod.
// None of its names may begin with a dash.
type Container struct {
	Name    string // in a pod it may be empty, for the default one
	Context string // kubectl's or Docker's

	Engine string // if empty, the one that has the container
	User   string

	Pod       string
	Namespace string
}

func (c *Container) String() string {
	if c.Pod != "" {
		return "pod " + strings.Trim(c.Namespace+"/"+c.Pod+"/"+c.Name, "/")
	}
	return cmp.Or(c.Engine, "container") + " " + c.Name
}

func (c *Container) clientName() string {
	if c.Pod != "" {
		return "kubectl"
	}
	return cmp.Or(c.Engine, "the container's engine")
}

func (c *Container) pin(sh *shell) error {
	if c.Pod != "" {
		return c.pinPod(sh)
	}
	_, err := c.locate(sh)
	return err
}

// enter turns the shell into one inside the container.
func (c *Container) enter(sh *shell) error {
	argv := c.kubectlExec()
	if c.Pod == "" {
		found, err := c.locate(sh)
		if err != nil {
			return err
		} else if found.state != "running" {
			return envs.WithRemedy(fmt.Errorf("%s's container %s is not running; its state is %.20q", c.Engine, c.Name, found.state),
				fmt.Sprintf("start it, as with `%s start %s`, or unpause it", c.Engine, c.Name))
		}
		argv = append(c.client(), "exec", "--interactive")
		argv = append(withOption(argv, "--user", c.User), found.id, "sh")
	}
	if err := sh.become(argv...); err != nil {
		return err
	}
	sh.stage = "entering the container"
	return nil
}

func (c *Container) client() []string { return withOption([]string{c.Engine}, "--context", c.Context) }

// A sighting is a container as its engine describes it. Without an id, the engine has none of that name.
type sighting struct {
	installed bool
	id, state string
}

// locate finds the container, and settles its engine. An engine that does not
// answer may be the one that is meant, so the other is not taken in its place.
func (c *Container) locate(sh *shell) (sighting, error) {
	engines := []string{Docker, Podman}
	if c.Engine != "" {
		engines = []string{c.Engine}
	}
	var asked []string
	var found sighting
	var owner Container
	for _, engine := range engines {
		candidate := *c
		candidate.Engine = engine
		seen, err := candidate.inspect(sh)
		switch {
		case err != nil && len(engines) > 1 && engine == Docker:
			problem, remedy := envs.SplitRemedy(err)
			return sighting{}, envs.WithRemedy(errors.New(problem), remedy+`; if the container is Podman's, say engine = "podman" (--engine)`)
		case err != nil:
			return sighting{}, err
		case seen.id != "" && found.id != "":
			return sighting{}, envs.WithRemedy(fmt.Errorf("both docker and podman have a container %s", c.Name), `say which, as in engine = "podman" (--engine)`)
		case seen.id != "":
			found, owner = seen, candidate
		}
		if seen.installed {
			asked = append(asked, engine)
		}
	}
	if len(asked) == 0 {
		return sighting{}, envs.WithRemedy(fmt.Errorf("there is no %s on PATH, outside the workspace", strings.Join(engines, " or ")),
			"install it on the machine that runs the container; if that is another one, add its ssh host to the entry")
	} else if found.id == "" {
		return sighting{}, envs.WithRemedy(fmt.Errorf("%w %s in %s", ErrNoContainer, c.Name, strings.Join(asked, " or ")),
			fmt.Sprintf("create it, or find its whole name with `%s ps --all`", asked[0]))
	}
	*c = owner
	return found, nil
}

func (c *Container) inspect(sh *shell) (sighting, error) {
	if c.Engine == Docker && c.Context == "" {
		if installed, err := c.pinDocker(sh); !installed || err != nil {
			return sighting{}, err
		}
	}
	got, err := sh.ask(append(c.client(), "container", "inspect", "--format", "{{.Id}} {{.State.Status}} {{.Name}}", c.Name)...)
	fields := strings.Fields(got.text)
	switch {
	case err != nil || got.status == notFound:
		return sighting{}, err
	case got.status != 0 && strings.Contains(strings.ToLower(got.text), "no such container"):
		return sighting{installed: true}, nil
	case got.status != 0 || len(fields) != 3:
		return sighting{}, refusal(c.Engine+" cannot say whether it has a container "+c.Name, got, "check that `"+c.Engine+" ps` works")
	case strings.TrimPrefix(fields[2], "/") != c.Name && len(c.Name) < shortID:
		return sighting{installed: true}, nil // it took a name such as db for the start of another container's id
	}
	return sighting{installed: true, id: fields[0], state: fields[1]}, nil
}

// pinDocker fills in the current context. A docker that is Podman under another name counts as not installed.
func (c *Container) pinDocker(sh *shell) (installed bool, _ error) {
	got, err := sh.ask(Docker, "--version")
	if err != nil || got.status == notFound || !strings.HasPrefix(got.text, "Docker") && got.status == 0 {
		return false, err
	}
	if got, err = sh.ask(Docker, "context", "inspect", "--format", "{{.Name}}"); err == nil && got.status != 0 {
		err = refusal("docker cannot name its context", got, "check `docker context ls`")
	}
	c.Context = got.text
	return true, err
}

func refusal(what string, got answer, otherwise string) error {
	return transport.WithFix(fmt.Errorf("%s: %.2000s", what, transport.Printable(got.text)), got.text, otherwise)
}

func withOption(argv []string, option, value string) []string {
	if value == "" {
		return argv
	}
	return append(argv, option+"="+value)
}
