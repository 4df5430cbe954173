package discover

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/tomlfile"
)

// An Entry is one [[environments]] table. It has exactly one of SSH, URL, Program and Rendezvous,
// or else a Container or Pod, which may be behind SSH.
type Entry struct {
	ID string `toml:"id"`
	// Workdir is absolute, or begins with ~ for the home folder there.
	Workdir string `toml:"workdir,omitempty"`
	// OnlyInProjects keeps it from the threads of other folders than the projects that list it.
	OnlyInProjects bool `toml:"only_in_projects,omitempty"`

	SSH     string   `toml:"ssh,omitempty"`
	SSHArgs []string `toml:"ssh_args,omitempty"`

	Pod       string `toml:"pod,omitempty"`
	Container string `toml:"container,omitempty"`
	Engine    string `toml:"engine,omitempty"`
	User      string `toml:"user,omitempty"`
	Context   string `toml:"context,omitempty"`
	Namespace string `toml:"namespace,omitempty"`

	Program string            `toml:"program,omitempty"`
	Args    []string          `toml:"args,omitempty"`
	Env     map[string]string `toml:"env,omitempty"`
	Cwd     string            `toml:"cwd,omitempty"`

	URL       string `toml:"url,omitempty"`
	Token     string `toml:"auth_bearer_token,omitempty"`
	TokenFile string `toml:"auth_bearer_token_file,omitempty"`
	CAFile    string `toml:"tls_ca_file,omitempty"`

	Rendezvous   string `toml:"rendezvous,omitempty"`
	RendezvousID string `toml:"rendezvous_id,omitempty"`
	ExecutorKey  string `toml:"executor_public_key,omitempty"`
	AccountID    string `toml:"-"`

	ConnectTimeoutSec    float64 `toml:"connect_timeout_sec,omitempty"`
	InitializeTimeoutSec float64 `toml:"initialize_timeout_sec,omitempty"`

	// Skills is Codex's. It is accepted, and has no effect.
	Skills any `toml:"skills,omitempty"`

	Rules
}

// ConnectTimeout bounds one attempt to reach the machine.
func (e *Entry) ConnectTimeout() time.Duration {
	if e.SSH != "" || e.InContainer() {
		return seconds(cmp.Or(e.ConnectTimeoutSec, 120)) // it may have to upload the executor
	}
	return seconds(cmp.Or(e.ConnectTimeoutSec, 10))
}

// InitializeTimeout bounds the handshake that follows.
func (e *Entry) InitializeTimeout() time.Duration { return seconds(cmp.Or(e.InitializeTimeoutSec, 10)) }

func seconds(n float64) time.Duration { return time.Duration(min(n, 1e9) * float64(time.Second)) }

func (e *Entry) route() string {
	switch {
	case e.SSH != "" || e.InContainer():
		return e.target(nil, "").String()
	case e.Program != "":
		return "program " + filepath.Base(e.Program)
	}
	address, _ := transport.ParseURL(e.URL+e.Rendezvous, "ws", "wss", "http", "https") // checked when it was read
	if e.Rendezvous != "" {
		return "rendezvous " + address.Host
	}
	return address.Scheme + "://" + address.Host
}

func checkID(id string) error {
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	}
	switch {
	case id == "" || len(id) > 64 || strings.ContainsFunc(id, foreign):
		return fmt.Errorf("%.70q must be 1 to 64 letters, digits, _ or -", id)
	case strings.EqualFold(id, localID):
		return errors.New(`"local" is this machine; its own rules go in a [local] table`)
	case strings.EqualFold(id, noneID):
		return errors.New(`"none" is reserved`)
	}
	return nil
}

func (e *Entry) check(file *tomlfile.File, table *tomlfile.Key) error {
	if err := checkID(e.ID); err != nil {
		return table.At("id").Wrap(err)
	}
	route, err := routeOf(table)
	if err != nil {
		return err
	}
	if strings.HasPrefix(e.SSH, "-") || strings.ContainsFunc(e.SSH, unicode.IsSpace) {
		return table.At("ssh").Errorf("must be one destination, such as me@host; options go in ssh_args")
	}
	if pin := table.At("executor_public_key"); pin.Present() && e.ExecutorKey != anyKey && !noise.IsFingerprint(e.ExecutorKey) {
		return pin.Errorf("must be what the executor prints when it starts: SHA256: and 43 characters, or else %q", anyKey)
	}
	if e.Token != "" && e.TokenFile != "" {
		return table.At("auth_bearer_token_file").Errorf("cannot be used with auth_bearer_token")
	}
	if err := checkFolder(e.Workdir); err != nil && table.At("workdir").Present() {
		return table.At("workdir").Wrap(err)
	}
	for name, value := range map[string]float64{"connect_timeout_sec": e.ConnectTimeoutSec, "initialize_timeout_sec": e.InitializeTimeoutSec} {
		if !(value >= 0) { // NaN too
			return table.At(name).Errorf("must not be negative")
		}
	}
	return cmp.Or(
		route.Wrap(e.checkAddress()),
		e.checkContainer(table),
		table.Wrap(e.resolvePaths(file)),
		e.Rules.check(table, func(path string) (string, error) { return path, nil }),
	)
}

// routeOf returns the key that says how the machine is reached,
// once it has checked that the table's other keys suit it.
func routeOf(table *tomlfile.Key) (*tomlfile.Key, error) {
	routes := []string{"pod", "container", "ssh", "url", "program", "rendezvous"}
	routes = slices.DeleteFunc(routes, func(name string) bool { return !table.At(name).Present() })
	blank := func(name string) bool { return strings.TrimSpace(table.At(name).Text()) == "" }
	standsAlone := func(name string) bool { return name == "url" || name == "program" || name == "rendezvous" }
	if len(routes) == 0 || len(routes) > 1 && slices.ContainsFunc(routes, standsAlone) || slices.ContainsFunc(routes, blank) {
		return nil, table.Errorf("%q needs exactly one of ssh, container, pod, url, program and rendezvous; only the first three can be combined", table.At("id").Text())
	}
	if routes[0] == "pod" { // its container is no route, and has no engine or user
		routes = slices.DeleteFunc(routes, func(name string) bool { return name == "container" })
	}
	for _, key := range table.Children() {
		var needs []string
		switch key.Name() {
		case "args", "cwd":
			needs = []string{"program"}
		case "env":
			needs = []string{"program", "ssh", "container", "pod"}
		case "engine", "user":
			needs = []string{"container"}
		case "context":
			needs = []string{"container", "pod"}
		case "namespace":
			needs = []string{"pod"}
		case "ssh_args":
			needs = []string{"ssh"}
		case "auth_bearer_token", "auth_bearer_token_file", "tls_ca_file":
			needs = []string{"url", "rendezvous"}
		case "rendezvous_id", "executor_public_key":
			needs = []string{"rendezvous"}
		}
		if needs != nil && !slices.ContainsFunc(routes, func(name string) bool { return slices.Contains(needs, name) }) {
			return nil, key.Errorf("needs %s, not %s", strings.Join(needs, " or "), routes[0])
		}
	}
	return table.At(routes[0]), nil
}

func (e *Entry) checkAddress() error {
	e.URL, e.Rendezvous = strings.TrimSpace(e.URL), strings.TrimSpace(e.Rendezvous)
	hasToken := e.Token != "" || e.TokenFile != ""
	switch {
	case e.URL != "":
		address, err := transport.ParseURL(e.URL, "ws", "wss")
		if err != nil || !hasToken {
			return err
		}
		return transport.Confidential(address)
	case e.Rendezvous != "":
		if !hasToken {
			return errors.New("needs auth_bearer_token or auth_bearer_token_file")
		}
		_, err := transport.ParseConfidential(e.Rendezvous, "http", "https")
		return err
	}
	return nil
}

// resolvePaths makes the paths on this machine absolute. None may depend on the
// working directory, or a repository could supply the launcher.
func (e *Entry) resolvePaths(file *tomlfile.File) (err error) {
	paths := []*string{&e.Cwd, &e.TokenFile, &e.CAFile}
	if strings.HasPrefix(e.Program, "~") || strings.Contains(e.Program, "/") && e.Cwd == "" {
		paths = append(paths, &e.Program)
	}
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = file.LocalPath(*path)
		}
	}
	return err
}
