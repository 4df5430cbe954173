package tree

import "golang.org/x/sys/unix"

// queued returns a number that grows with each event until the next drain, if there is one.
func (e *events) queued() (size int, known bool) {
	if e == nil {
		return 0, false
	}
	const mayBeFull = 16384 * unix.SizeofInotifyEvent // the kernel's usual limit
	size, err := unix.IoctlGetInt(e.fd, unix.TIOCINQ)
	return size, err == nil && size < mayBeFull
}
