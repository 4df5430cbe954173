package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/confine/entry"
	"agent-sidecar/envs/local/confine/seccomp"
	"agent-sidecar/envs/local/confine/supervisor"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// bubblewrap confines a command in namespaces of its own.
type bubblewrap struct {
	program     string
	network     *sharedNetwork // nil if there is none to join
	supervised  bool           // false if no supervisor can run here
	hasLandlock bool
}

func probeBubblewrap() (*backend, error) {
	program, err := findProgram("bwrap")
	if err != nil {
		return nil, errNoBubblewrap
	}
	_, noLandlock := ll.LandlockGetABIVersion()
	w := &bubblewrap{program: program, hasLandlock: noLandlock == nil}
	b := &backend{SandboxSupport: machine.SandboxSupport{Backend: sandbox.Bubblewrap}, ownLoopback: true, sockets: outsideSockets, wrap: w.wrap}

	if w.network, err = newSharedNetwork(program); err == nil {
		b.proxy = &proxy{listen: w.network.listen}
		if err = w.trial(b); err == nil {
			b.localhost, b.join = w.network, w.join
			ownNetwork.CompareAndSwap(nil, w.network)
			return b, nil
		}
	}
	b.proxy = nil
	b.Caveat = fmt.Sprintf("Confined commands cannot reach allowed hosts, because their proxy cannot be set up (%v).", err)
	if err := w.trial(b); err != nil {
		return nil, explainBubblewrap(err, os.DirFS("/proc"))
	}
	return b, nil
}

// trial tries b with a supervisor and, failing that, without.
func (w *bubblewrap) trial(b *backend) error {
	w.supervised = true
	why := supervisor.CheckServers()
	if why == nil {
		if why = b.trial(); why == nil {
			b.supervised = true
			return nil
		}
	}
	w.supervised = false
	if err := b.trial(); err != nil {
		return err
	}
	b.Gap = fmt.Sprintf("Confined commands have no supervisor, which needs Linux 5.19 (%v). So they can reach a Unix socket that you open "+
		"while they run, read a hidden file that you replace, and change your temporary files. Your editor may run a setting of theirs before it is taken back, "+
		"and one in a temporary or ignored folder may stay.", why)
	return nil
}

// supervise returns the descriptors with which the command attaches to its supervisor.
func (w *bubblewrap) supervise(cmd *exec.Cmd, c *Confinement) (fds entry.Descriptors, err error) {
	if !w.supervised {
		return fds, nil
	}
	config := supervisor.Config{
		Layout: c.profile.WithAbsentTriggers(c.layout), IsSetting: c.profile.TopSettings(), Author: c.record(),
		Mounted: true, PublicSockets: publicSockets(c.network), OpenInNamespace: w.network.openIn,
		Network: c.network, Localhost: supervised.Localhost, Unprivileged: withoutCapabilities, BindBelow: bindBelow,
	}
	if fds.Ruleset, config.GuardReads, err = w.hideByName(cmd, c); err != nil {
		return fds, err
	}
	fds.Filter, fds.Channel, err = c.supervise(cmd, config, seccomp.Compile(config.Rules()))
	return fds, err
}

// hideByName is for hidden files that the user replaces while the command runs, as git does with its
// credentials. That takes their mounts away. A Landlock ruleset which names all that lies beside them
// keeps them hidden at little cost. Where there is none, or the command writes beside them, the supervisor has to.
func (w *bubblewrap) hideByName(cmd *exec.Cmd, c *Confinement) (rulesetFD string, guardReads bool, err error) {
	var g granter
	for i, r := range c.layout {
		if r.Access != sandbox.Hidden || !r.Kind.IsRegular() {
			continue
		}
		if !w.hasLandlock || slices.ContainsFunc(c.layout[:i], func(above sandbox.Rule) bool {
			return above.Access == sandbox.CanWrite && above.Path.Contains(r.Path)
		}) {
			return "", true, nil
		}
		g.hidden = append(g.hidden, r.Path)
	}
	if len(g.hidden) == 0 {
		return "", false, nil
	}
	if g.ruleset, err = ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: readRights}, 0); err != nil {
		return "", false, err
	}
	err = g.grant("/", readRights)
	for i, r := range c.layout {
		if r.Access != sandbox.Hidden && c.layout[:i].RuleFor(r.Path).Access == sandbox.Hidden { // a mount covers the folder above it
			err = errors.Join(err, g.grant(r.Path, readRights))
		}
	}
	return c.inherit(cmd, os.NewFile(uintptr(g.ruleset), "landlock")), false, err
}

// findProgram looks a program up once, so that one planted later is never run.
func findProgram(name string) (string, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

func (w *bubblewrap) wrap(cmd *exec.Cmd, c *Confinement) error {
	first, outer := w.program, []string{w.program}
	options := []string{"--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"}
	switch c.network {
	case sandbox.Proxied:
		first, outer = w.network.program(), append(w.network.enter(), w.program)
	case sandbox.Offline:
		options = append(options, "--unshare-net")
	}
	// These run unconfined, so no command may be able to replace them.
	for _, program := range []string{w.program, w.network.program()} {
		if c.layout.RuleFor(machine.Path(program)).Access == sandbox.CanWrite && c.layout.RuleFor("/").Access != sandbox.CanWrite {
			return fmt.Errorf("%s is in a folder that commands can write; take that folder out of PATH", program)
		}
	}

	mounts, err := c.mounts(cmd)
	if err != nil {
		return err
	}
	options = append(options, mounts...)

	filter, err := filterFile(seccompFilter(c.network, banUnixDatagrams()))
	if err != nil {
		return err
	}
	options = append(options, "--seccomp", c.inherit(cmd, filter))
	if c.setup, c.handed, err = socketPair(unix.SOCK_STREAM); err != nil {
		return err
	}
	options = append(options, "--block-fd", c.inherit(cmd, c.handed))
	if _, err := c.setup.Write([]byte{0}); err != nil {
		return err
	}

	self, err := os.Open(selfProgram)
	if err != nil {
		return err
	}
	options = append(options, "--symlink", entry.LinkPrefix+c.inherit(cmd, self), entry.Name)

	var heldBack []string
	cmd.Env = slices.DeleteFunc(slices.Clone(cmd.Env), func(variable string) bool {
		held := slices.ContainsFunc(onlyForCommand, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
		if held {
			heldBack = append(heldBack, variable)
		}
		return held
	})
	fds, err := w.supervise(cmd, c)
	if err != nil {
		return err
	}
	inner := entry.Arguments(fds, heldBack, cmd.Path, cmd.Args)
	cmd.Path, cmd.Args = first, slices.Concat(outer, options, []string{"--"}, inner)
	return nil
}

// onlyForCommand begin the variables that the programs on the way to a command must not get. They would
// steer the dynamic loader outside the sandbox, or Go's runtime inside it, and bwrap would replace PWD.
var onlyForCommand = []string{"LD_", "GCONV_PATH=", "LOCPATH=", "GODEBUG=", "GOMEMLIMIT=", "PWD="}
