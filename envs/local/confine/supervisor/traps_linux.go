package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/confine/seccomp"
	"agent-sidecar/internal/sandbox"
)

// A trap sends a system call to a handler, if the tests on its arguments hold.
type trap struct {
	number uint32
	handle handler
	when   []seccomp.Test
}

func on(number uint32, handle handler, when ...seccomp.Test) trap { return trap{number, handle, when} }

// Rules returns the seccomp rules that a supervisor with this configuration relies on.
func (config Config) Rules() []seccomp.Rule {
	rules := config.bans()
	for _, t := range config.traps() {
		rules = append(rules, seccomp.Notify(append([]seccomp.Test{seccomp.Number.Is(t.number)}, t.when...)...))
	}
	return rules
}

// bans close the ways around the traps. Programs take ENOSYS for an older kernel, and use a call that is trapped.
func (config Config) bans() []seccomp.Rule {
	call, argument := seccomp.Number, seccomp.Argument
	rules := []seccomp.Rule{
		// Calls from setxattrat on are too new to be needed, and several change attributes.
		seccomp.Answer(unix.ENOSYS, call.Exceeds(unix.SYS_SETXATTRAT-1)),
		seccomp.Answer(unix.ENOSYS, call.Is(unix.SYS_OPENAT2)),
		// With a listener of its own, a command could answer its own calls.
		seccomp.Ban(call.Is(unix.SYS_SECCOMP), argument(1).HasAny(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
		// A process that is not dumpable could not be served, since its memory is closed to us.
		seccomp.Answer(0, call.Is(unix.SYS_PRCTL), argument(0).Is(unix.PR_SET_DUMPABLE), argument(1).Is(0)),
	}
	// With a user namespace, these would give files other paths than they have for us.
	rules = append(rules, seccomp.Ban(call.Is(unix.SYS_OPEN_TREE)), seccomp.Ban(call.Is(unix.SYS_FSOPEN)))
	// Btrfs makes snapshots and removes subvolumes behind Landlock's back. Its requests to clone a file are safe.
	const requestFamily, btrfs = 0xff00, 0x9400
	rules = append(rules, seccomp.Answer(unix.EOPNOTSUPP, call.Is(unix.SYS_IOCTL),
		argument(1).Is(btrfs).Masked(requestFamily), argument(1).IsNot(unix.FICLONE), argument(1).IsNot(unix.FICLONERANGE)))
	// These change a file's attributes through a descriptor that is only open for reading.
	const setExtendedFlags, setVersion, setExt4Version = 0x401c5820, 0x40087602, 0x40086604
	for _, request := range []uint32{unix.FS_IOC_SETFLAGS, setExtendedFlags, setVersion, setExt4Version, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY} {
		rules = append(rules, seccomp.Answer(unix.EOPNOTSUPP, call.Is(unix.SYS_IOCTL), argument(1).Is(request)))
	}
	if config.Mounted {
		return append(rules, mountedBans()...)
	}
	rules = append(rules, // these too would give files other paths
		seccomp.Ban(call.Is(unix.SYS_CHROOT)),
		seccomp.Ban(call.Is(unix.SYS_UNSHARE), argument(0).HasAny(unix.CLONE_NEWNS)),
		seccomp.Ban(call.Is(unix.SYS_CLONE), argument(0).HasAny(unix.CLONE_NEWNS)),
		seccomp.Answer(unix.ENOSYS, call.Is(unix.SYS_CLONE3)))
	if config.Network != sandbox.Open { // TCP Fast Open connects without a call to connect
		rules = append(rules,
			seccomp.Ban(call.Is(unix.SYS_SENDTO), argument(3).HasAny(unix.MSG_FASTOPEN)),
			seccomp.Ban(call.Is(unix.SYS_SENDMSG), argument(2).HasAny(unix.MSG_FASTOPEN)),
			seccomp.Ban(call.Is(unix.SYS_SENDMMSG), argument(3).HasAny(unix.MSG_FASTOPEN)))
	}
	if config.GuardSignals { // these name their target in a way that can change after a check
		const setFileOwner = 0x8901 // FIOSETOWN
		rules = append(rules,
			seccomp.Answer(unix.ENOSYS, call.Is(unix.SYS_PIDFD_SEND_SIGNAL)),
			seccomp.Ban(call.Is(unix.SYS_FCNTL), argument(1).Is(unix.F_SETOWN_EX)),
			seccomp.Ban(call.Is(unix.SYS_IOCTL), argument(1).Is(setFileOwner)),
			seccomp.Ban(call.Is(unix.SYS_IOCTL), argument(1).Is(unix.SIOCSPGRP)))
	}
	return rules
}

func (config Config) traps() []trap {
	traps := slices.Concat(config.fileTraps(), config.oldFileTraps(), attributeTraps(), oldAttributeTraps(), []trap{
		on(unix.SYS_RT_SIGACTION, (*call).restartAfterChildren, seccomp.Argument(0).Is(uint32(unix.SIGCHLD)), seccomp.Argument(1).IsNot(0)),
	})
	if config.GuardReads {
		traps = append(traps,
			on(unix.SYS_EXECVE, func(c *call) error { return c.execute(c.path(0)) }),
			on(unix.SYS_EXECVEAT, func(c *call) error { return c.execute(c.pathAt(0).with(c.argument(4))) }))
	}
	if config.Mounted {
		return append(traps, mountedTraps()...)
	}
	traps = slices.Concat(traps, ipcTraps(), schedulingTraps(), []trap{
		on(unix.SYS_IOCTL, (*call).openPeer, seccomp.Argument(1).Is(unix.TIOCGPTPEER)),
		on(unix.SYS_SOCKET, (*call).socket),
		on(unix.SYS_BIND, (*call).bind),
		on(unix.SYS_LISTEN, (*call).listen),
		on(unix.SYS_CONNECT, (*call).connect),
		on(unix.SYS_SETSID, (*call).setsid),
		on(unix.SYS_PRLIMIT64, onProcess(0), seccomp.Argument(0).IsNot(0)), // a low limit kills
	})
	if config.GuardSignals {
		traps = append(traps,
			on(unix.SYS_KILL, onProcess(0)),
			on(unix.SYS_TKILL, onProcess(0)),
			on(unix.SYS_TGKILL, onProcess(0)),
			on(unix.SYS_RT_SIGQUEUEINFO, onProcess(0)),
			on(unix.SYS_RT_TGSIGQUEUEINFO, onProcess(0)),
			on(unix.SYS_FCNTL, onProcess(2), seccomp.Argument(1).Is(unix.F_SETOWN)))
	}
	return traps
}

func schedulingTraps() []trap {
	const ioPriorityOfProcess = 1
	traps := []trap{on(unix.SYS_SETPRIORITY, onPriority(unix.PRIO_PROCESS)), on(unix.SYS_IOPRIO_SET, onPriority(ioPriorityOfProcess))}
	for _, number := range []uint32{unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR} {
		traps = append(traps, on(number, onProcess(0), seccomp.Argument(0).IsNot(0)))
	}
	return traps
}

func attributeTraps() []trap {
	const noFollow = unix.AT_SYMLINK_NOFOLLOW
	return []trap{
		on(unix.SYS_FCHMOD, func(c *call) error { return c.chmod(c.descriptor(), 1) }),
		on(unix.SYS_FCHMODAT, func(c *call) error { return c.chmod(c.pathAt(0), 2) }),
		on(unix.SYS_FCHMODAT2, func(c *call) error { return c.chmod(c.pathAt(0).with(c.argument(3)), 2) }),
		on(unix.SYS_FCHOWN, func(c *call) error { return c.chown(c.descriptor(), 1) }),
		on(unix.SYS_FCHOWNAT, func(c *call) error { return c.chown(c.pathAt(0).with(c.argument(4)), 2) }),
		on(unix.SYS_UTIMENSAT, func(c *call) error { return c.setTimes(c.pathOrDescriptor().with(c.argument(3)), 2, nanoseconds) }),
		on(unix.SYS_SETXATTR, func(c *call) error { return c.setXattr(c.path(0)) }),
		on(unix.SYS_LSETXATTR, func(c *call) error { return c.setXattr(c.path(0).with(noFollow)) }),
		on(unix.SYS_FSETXATTR, func(c *call) error { return c.setXattr(c.descriptor()) }),
		on(unix.SYS_REMOVEXATTR, func(c *call) error { return c.removeXattr(c.path(0)) }),
		on(unix.SYS_LREMOVEXATTR, func(c *call) error { return c.removeXattr(c.path(0).with(noFollow)) }),
		on(unix.SYS_FREMOVEXATTR, func(c *call) error { return c.removeXattr(c.descriptor()) }),
	}
}

func (config Config) fileTraps() []trap {
	return append(config.openTraps(unix.SYS_OPENAT, 2, func(c *call) error { return c.open(c.pathAt(0), c.argument(2), c.mode(3)) }),
		on(unix.SYS_TRUNCATE, (*call).truncate),
		on(unix.SYS_MKDIRAT, func(c *call) error { return c.mkdir(c.pathAt(0), c.mode(2)) }),
		on(unix.SYS_MKNODAT, func(c *call) error { return c.mknod(c.pathAt(0), c.mode(2)) }),
		on(unix.SYS_SYMLINKAT, func(c *call) error { return c.symlink(c.pathAt(1)) }),
		on(unix.SYS_LINKAT, func(c *call) error { return c.link(c.pathAt(0), c.pathAt(2), c.argument(4)) }),
		on(unix.SYS_UNLINKAT, func(c *call) error { return c.unlink(c.pathAt(0), c.argument(2)) }),
		on(sysRenameat, func(c *call) error { return c.rename(c.pathAt(0), c.pathAt(2), 0) }),
		on(unix.SYS_RENAMEAT2, func(c *call) error { return c.rename(c.pathAt(0), c.pathAt(2), c.argument(4)) }),
	)
}

// openTraps spares the calls whose flags show that they need no supervision.
func (config Config) openTraps(number uint32, flagsArgument int, handle handler) []trap {
	flags := seccomp.Argument(flagsArgument)
	traps := []trap{on(number, handle, flags.HasAny(writingFlags|unix.O_CREAT), flags.Is(0).Masked(unix.O_PATH))}
	if !config.Mounted || config.GuardReads {
		traps = append(traps, on(number, handle, flags.Is(0).Masked(unix.O_PATH|unix.O_DIRECTORY)))
	}
	return traps
}
