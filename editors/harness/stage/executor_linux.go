package stage

import "syscall"

// attributes keep Ctrl-C from an exec-server, and end it with this process.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}
