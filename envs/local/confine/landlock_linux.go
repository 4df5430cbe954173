package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// The Landlock versions that added what is used here.
const (
	abiTruncate    = 3 // Linux 6.2; without it any file can be emptied
	abiTCP         = 4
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
// kernel's interface. What that version lacks, seccomp forbids outright.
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
	return b, nil
}

func (abi landlock) backend() *backend {
	b := &backend{wrap: abi.wrap}
	b.Backend = sandbox.Landlock
	b.Caveat = "Landlock confines commands here. It cannot keep them from writing .git inside a workspace " +
		"or from changing the mode and times of your other files, and it blocks servers on localhost."
	if abi >= abiTCP {
		b.proxy = newLoopbackProxy()
		b.Caveat += " It lets them reach the proxy's port number on any host."
	} else {
		b.Caveat += " On this kernel they cannot reach allowed hosts."
	}
	if abi < abiScopes {
		b.Caveat += " On this kernel they can signal your other processes."
	}
	return b
}

func (abi landlock) wrap(cmd *exec.Cmd, c *Confinement) error {
	attr := ll.RulesetAttr{HandledAccessFS: readRights | writeRights | folderRights | ll.AccessFSMakeChar | ll.AccessFSMakeBlock}
	if abi >= abiUnixSockets {
		attr.HandledAccessFS |= ll.AccessFSResolveUnix // never granted, which leaves the command its own sockets
	}
	if abi >= abiScopes {
		attr.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	if c.network == sandbox.Proxied {
		attr.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	ruleset, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return err
	}
	rulesetFD := c.inherit(cmd, os.NewFile(uintptr(ruleset), "landlock"))

	if err := grantLayout(ruleset, c.layout); err != nil {
		return err
	}
	if c.network == sandbox.Proxied {
		port := ll.NetPortAttr{AllowedAccess: ll.AccessNetConnectTCP, Port: uint64(c.gate.address.Port)}
		if err := ll.LandlockAddNetPortRule(ruleset, &port, 0); err != nil {
			return err
		}
	}
	filter, err := filterFile(seccompFilter(c.network, abi.gaps(c.network)))
	if err != nil {
		return err
	}
	cmd.Args = append([]string{helperName, landlockMode, rulesetFD, c.inherit(cmd, filter), cmd.Path}, cmd.Args...)
	cmd.Path = selfProgram
	return nil
}

// gaps lists the calls that would get past this version of Landlock.
func (abi landlock) gaps(network sandbox.Reach) (bans []ban) {
	const socketTypeMask = 0xf
	if abi < abiUnixSockets {
		bans = append(bans,
			ban{is(callNumber, unix.SYS_SOCKET), is(argument(0), unix.AF_UNIX)},
			// One of a pair of datagram sockets can still send to any path.
			ban{is(callNumber, unix.SYS_SOCKETPAIR), isNot(argument(1), unix.SOCK_STREAM).masked(socketTypeMask), isNot(argument(1), unix.SOCK_SEQPACKET).masked(socketTypeMask)})
	}
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		internet := ban{is(callNumber, unix.SYS_SOCKET), is(argument(0), family)}
		switch network {
		case sandbox.Offline:
			bans = append(bans, internet)
		case sandbox.Proxied: // Landlock knows plain TCP only
			bans = append(bans,
				slices.Concat(internet, ban{isNot(argument(1), unix.SOCK_STREAM).masked(socketTypeMask)}),
				slices.Concat(internet, ban{isNot(argument(2), 0), isNot(argument(2), unix.IPPROTO_TCP)}))
		}
	}
	if network == sandbox.Proxied { // TCP Fast Open connects without a call to connect
		fastOpen := func(n int) test { return isNot(argument(n), 0).masked(unix.MSG_FASTOPEN) }
		bans = append(bans,
			ban{is(callNumber, unix.SYS_SENDTO), fastOpen(3)},
			ban{is(callNumber, unix.SYS_SENDMSG), fastOpen(2)},
			ban{is(callNumber, unix.SYS_SENDMMSG), fastOpen(3)})
	}
	return bans
}

// grantLayout adds a layout to a ruleset, all but its read-only exceptions.
func grantLayout(ruleset int, l sandbox.Layout) error {
	g := granter{ruleset: ruleset}
	for i, r := range l {
		// To hide a project's own key would keep every build from making a file beside it.
		if spared := r.Moved && l[:i].RuleFor(r.Path).Access == sandbox.CanWrite; r.Access == sandbox.Hidden && !spared {
			g.hidden = append(g.hidden, r.Path)
		}
	}
	err := g.grant("/", readRights)
	for _, device := range []machine.Path{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"} {
		err = errors.Join(err, g.grant(device, writeRights))
	}
	err = errors.Join(err, g.grant("/dev/shm", writeRights|folderRights))
	for i, r := range l {
		switch above := l[:i].RuleFor(r.Path).Access; {
		case r.Access == sandbox.CanWrite && above == sandbox.Hidden:
			err = errors.Join(err, g.grant(r.Path, readRights|writeRights|folderRights))
		case r.Access == sandbox.CanWrite && above != sandbox.CanWrite:
			err = errors.Join(err, g.grant(r.Path, writeRights|folderRights))
		case r.Access == sandbox.CanRead && above == sandbox.Hidden:
			err = errors.Join(err, g.grant(r.Path, readRights))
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

// restrictSelf confines the calling thread, and takes root's powers from it.
func restrictSelf(ruleset, filter int) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := ll.LandlockRestrictSelf(ruleset, 0); err != nil {
		return fmt.Errorf("enter Landlock: %w", err)
	}
	return loadFilter(filter)
}
