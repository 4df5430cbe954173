package pty

import "golang.org/x/sys/unix"

const (
	ioctlGetTermios = unix.TIOCGETA
	ioctlSetTermios = unix.TIOCSETA
	maxLine         = 1023 // the bytes of one line that a terminal in line mode keeps
)
