package confine

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// reopenedHandle is the descriptor at which a helper gets the file that it is to open.
const reopenedHandle = "/proc/self/fd/5"

// openIn opens the file behind a handle from within a user namespace. A program with
// threads cannot enter one, so a helper does.
func (n *sharedNetwork) openIn(namespace int, handle string, flags int) (*os.File, error) {
	if n == nil {
		return nil, unix.EPERM
	}
	file, err := os.OpenFile(handle, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	argv := []string{
		"nsenter", "--preserve-credentials", fmt.Sprintf("-U/proc/%d/fd/%d", os.Getpid(), namespace), "--",
		inheritedHelper, openMode, strconv.Itoa(flags),
	}
	files, err := askForFiles(n.nsenter, argv, 1, file)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// sendReopened is the helper's half of openIn. A descriptor keeps the powers of whoever opened it.
func sendReopened(flagsNumber string) error {
	flags, err := strconv.Atoi(flagsNumber)
	if err != nil {
		return err
	}
	return withoutCapabilities(func() error {
		fd, err := unix.Open(reopenedHandle, flags, 0)
		if err != nil {
			return err
		}
		return unix.Sendmsg(helperChannel, []byte{0}, unix.UnixRights(fd), nil, 0)
	})
}
