package supervisor

import "golang.org/x/sys/unix"

// This architecture still has the calls that the *at family replaced.

const sysRenameat = unix.SYS_RENAMEAT

func oldAttributeTraps() []trap {
	return []trap{
		on(unix.SYS_CHMOD, func(c *call) error { return c.chmod(c.path(0), 1) }),
		on(unix.SYS_CHOWN, func(c *call) error { return c.chown(c.path(0), 1) }),
		on(unix.SYS_LCHOWN, func(c *call) error { return c.chown(c.path(0).with(unix.AT_SYMLINK_NOFOLLOW), 1) }),
		on(unix.SYS_UTIME, func(c *call) error { return c.setTimes(c.path(0), 1, seconds) }),
		on(unix.SYS_UTIMES, func(c *call) error { return c.setTimes(c.path(0), 1, microseconds) }),
		on(unix.SYS_FUTIMESAT, func(c *call) error { return c.setTimes(c.pathOrDescriptor(), 2, microseconds) }),
	}
}

func (config Config) oldFileTraps() []trap {
	return append(config.openTraps(unix.SYS_OPEN, 1, func(c *call) error { return c.open(c.path(0), c.argument(1), c.mode(2)) }),
		on(unix.SYS_CREAT, func(c *call) error { return c.open(c.path(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.mode(1)) }),
		on(unix.SYS_MKDIR, func(c *call) error { return c.mkdir(c.path(0), c.mode(1)) }),
		on(unix.SYS_MKNOD, func(c *call) error { return c.mknod(c.path(0), c.mode(1)) }),
		on(unix.SYS_SYMLINK, func(c *call) error { return c.symlink(c.path(1)) }),
		on(unix.SYS_LINK, func(c *call) error { return c.link(c.path(0), c.path(1), 0) }),
		on(unix.SYS_UNLINK, func(c *call) error { return c.unlink(c.path(0), 0) }),
		on(unix.SYS_RMDIR, func(c *call) error { return c.unlink(c.path(0), unix.AT_REMOVEDIR) }),
		on(unix.SYS_RENAME, func(c *call) error { return c.rename(c.path(0), c.path(1), 0) }),
	)
}
