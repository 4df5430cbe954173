package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"slices"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/confine/entry"
	"agent-sidecar/envs/local/confine/seccomp"
	"agent-sidecar/envs/local/confine/supervisor"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// The Landlock versions that added what is used here.
const (
	abiTruncate    = 3 // Linux 6.2; without it any file can be emptied
	abiScopes      = 6
	abiUnixSockets = 9
)

const (
	readRights  = ll.AccessFSExecute | ll.AccessFSReadFile
	writeRights = ll.AccessFSWriteFile | ll.AccessFSTruncate
	// folderRights exist only for folders. Making devices is never granted.
	folderRights = ll.AccessFSRemoveDir | ll.AccessFSRemoveFile | ll.AccessFSMakeDir | ll.AccessFSMakeReg |
		ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSRefer
)

// landlock confines a command without namespaces, at the given version of the
// kernel's interface. What that version cannot express is left to a supervisor.
type landlock int

func probeLandlock() (*backend, error) {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil || abi < abiTruncate {
		return nil, errors.New("this kernel has no usable Landlock (Linux 6.2 or later, with Landlock enabled)")
	}
	b := landlock(abi).backend()
	if err := b.trial(); err != nil {
		return nil, fmt.Errorf("this kernel's Landlock does not work (%w)", err)
	}
	if err := supervisor.CheckServers(); err != nil {
		b.Caveat = fmt.Sprintf("Confined commands cannot connect to their own servers, because %v.", err)
	}
	return b, nil
}

func (abi landlock) backend() *backend { return abi.backendAt(supervised) }

func (abi landlock) backendAt(ports supervisedPorts) *backend {
	return &backend{
		SandboxSupport: machine.SandboxSupport{Backend: sandbox.Landlock},
		proxy:          newLoopbackProxy(),
		supervised:     true,
		ownLoopback:    true,
		wrap:           func(cmd *exec.Cmd, c *Confinement) error { return abi.wrap(cmd, c, ports.Localhost) },
		localhost:      ports,
		join: func(handle *os.File) (*backend, error) {
			return abi.backendAt(supervisedPorts{supervisor.JoinLocalhost(handle)}), nil
		},
	}
}

func (abi landlock) wrap(cmd *exec.Cmd, c *Confinement, localhost *supervisor.Localhost) error {
	config := supervisor.Config{
		Layout: c.profile.WithAbsentTriggers(c.layout), IsSetting: c.profile.TopSettings(), Author: c.record(), GuardSignals: abi < abiScopes,
		Network: c.network, Localhost: localhost, Unprivileged: withoutCapabilities, BindBelow: bindBelow,
	}
	config.Delegated, config.GuardReads = delegate(config.Layout, config.Author != nil)
	if c.gate != nil {
		address := c.gate.address.AddrPort()
		config.Proxy = netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
	}

	attr := ll.RulesetAttr{HandledAccessFS: readRights | writeRights | folderRights | ll.AccessFSMakeChar | ll.AccessFSMakeBlock}
	if abi >= abiUnixSockets {
		attr.HandledAccessFS |= ll.AccessFSResolveUnix // never granted, so no datagram reaches a path
	}
	if abi >= abiScopes {
		attr.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	ruleset, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return err
	}
	rulesetFD := c.inherit(cmd, os.NewFile(uintptr(ruleset), "landlock"))
	if err := grantLayout(ruleset, config.Layout, config.Delegated, c.profile.DenyRead); err != nil {
		return err
	}

	filterFD, channelFD, err := c.supervise(cmd, config, seccompFilter(c.network, append(abi.bans(), config.Rules()...)))
	if err != nil {
		return err
	}
	cmd.Args = append([]string{helperName, landlockMode, rulesetFD, filterFD, channelFD, cmd.Path}, cmd.Args...)
	cmd.Path = selfProgram
	return nil
}

// bans leaves Unix datagrams to Landlock, once it can judge them.
func (abi landlock) bans() []seccomp.Rule {
	if abi >= abiUnixSockets {
		return nil
	}
	return banUnixDatagrams()
}

// delegate returns the writable folders that hold an exception, which Landlock cannot express,
// or all of them if changes are recorded. hides says that an exception is a hidden path.
func delegate(l sandbox.Layout, recorded bool) (dirs []machine.Path, hides bool) {
	for i, r := range l {
		if r.Access == sandbox.CanWrite {
			if recorded && l[:i].RuleFor(r.Path).Access != sandbox.CanWrite {
				dirs = append(dirs, r.Path)
			}
			continue
		}
		outermost := slices.IndexFunc(l[:i], func(above sandbox.Rule) bool {
			return above.Access == sandbox.CanWrite && above.Path.Contains(r.Path)
		})
		if outermost < 0 {
			continue
		}
		hides = hides || r.Access == sandbox.Hidden
		if dir := l[outermost].Path; !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs, hides
}

// grantLayout adds a layout to a ruleset. A delegated folder gets no right to write.
// All of it can be read, or the programs that a command builds there could not be run.
// The exception is a hidden program of the user's, which could be read from memory once it ran.
func grantLayout(ruleset int, l sandbox.Layout, delegated []machine.Path, denyRead []string) error {
	isDelegated := func(path machine.Path) bool {
		return slices.ContainsFunc(delegated, func(dir machine.Path) bool { return dir.Contains(path) })
	}
	g := granter{ruleset: ruleset}
	for _, r := range l {
		if r.Access != sandbox.Hidden {
			continue
		}
		isUsers := r.Store || sandbox.Profile{DenyRead: denyRead}.CheckRead(r.Path) != nil
		if !isDelegated(r.Path) || isUsers && holdsProgram(r.Path) {
			g.hidden = append(g.hidden, r.Path)
		}
	}
	outsideDevices := g
	if l.RuleFor(supervisor.DeviceFolder).Access != sandbox.CanWrite {
		outsideDevices.hidden = append(slices.Clone(g.hidden), supervisor.DeviceFolder, supervisor.ProcFolder)
	}
	err := outsideDevices.grant("/", readRights)
	for _, device := range supervisor.Devices {
		err = errors.Join(err, g.grant(device, readRights|writeRights))
	}
	for i, r := range l {
		if r.Access != sandbox.Hidden && (l[:i].RuleFor(r.Path).Access == sandbox.Hidden || supervisor.DeviceFolder.Contains(r.Path)) {
			err = errors.Join(err, g.grant(r.Path, readRights))
		}
		if r.Access == sandbox.CanWrite && !isDelegated(r.Path) {
			err = errors.Join(err, g.grant(r.Path, writeRights|folderRights))
		}
	}
	return err
}

type granter struct {
	ruleset int
	hidden  []machine.Path
}

// grant gives rights over path and all below it. Landlock has no exceptions,
// so a folder that holds a hidden path is granted entry by entry.
func (g granter) grant(path machine.Path, rights uint64) error {
	if slices.Contains(g.hidden, path) {
		return nil
	}
	if slices.ContainsFunc(g.hidden, path.Contains) {
		entries, _ := os.ReadDir(string(path)) // what cannot be listed is not granted
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				continue
			}
			if err := g.grant(path.Resolve(entry.Name()), rights); err != nil {
				return err
			}
		}
		return nil
	}

	fd, err := openExactly(path)
	if err != nil {
		return nil // it is gone, or out of this user's reach anyway
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &^= folderRights
	}
	if err := ll.LandlockAddPathBeneathRule(g.ruleset, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: fd}, 0); err != nil {
		return fmt.Errorf("grant %s: %w", path, err)
	}
	return nil
}

// restrictSelf confines the calling thread, and puts it under the supervisor at the end of channel.
func restrictSelf(ruleset, filter, channel int) error {
	if err := enterLandlock(ruleset); err != nil {
		return err
	}
	listener, err := entry.LoadFilter(filter)
	if err != nil {
		return err
	}
	return supervisor.Attach(channel, listener)
}

// enterLandlock also takes root's powers from the calling thread.
func enterLandlock(ruleset int) error {
	if err := dropPowers(); err != nil {
		return err
	}
	if err := ll.LandlockRestrictSelf(ruleset, 0); err != nil {
		return fmt.Errorf("enter Landlock: %w", err)
	}
	return nil
}

func dropPowers() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}
