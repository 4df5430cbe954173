package pty

import "golang.org/x/sys/unix"

const (
	ioctlGetTermios = unix.TCGETS
	ioctlSetTermios = unix.TCSETS
	maxLine         = 4095 // the bytes of one line that a terminal in line mode keeps
)
