package rollout

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"agent-sidecar/internal/thread"
)

// orphanWait is how long a lock may outlast its owner. A child that is being
// started shares the file, and so the lock, until it runs its own program.
const orphanWait = 5 * time.Second

// lock opens a thread's log for appending. The kernel frees the lock if we die.
func lock(dir string, flag int) (*os.File, error) {
	path := filepath.Join(dir, logFile)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err = acquire(file, dir); err == nil {
		_, err = os.Stat(path) // it may have been deleted while we opened it
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	host, _ := os.Hostname()
	owner := fmt.Sprintf("process %d on %s, since %s", os.Getpid(), host, time.Now().Format(time.DateTime))
	_ = os.WriteFile(filepath.Join(dir, ownerFile), []byte(owner), 0o600) // only a hint; the lock decides
	return file, nil
}

func acquire(file *os.File, dir string) error {
	for deadline := time.Now().Add(orphanWait); ; time.Sleep(10 * time.Millisecond) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		owner, _ := os.ReadFile(filepath.Join(dir, ownerFile))
		if !isDead(string(owner)) || time.Now().After(deadline) {
			return thread.Errorf(thread.Locked, "thread %s is open in another agent-sidecar (%.200s); close it there, or fork it", filepath.Base(dir), owner)
		}
	}
}

func isDead(owner string) bool {
	var pid int
	_, err := fmt.Sscanf(owner, "process %d", &pid)
	return err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

// unlock does not rely on Close, since a child may share the file.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	_ = file.Close()
}

// isOpen reports whether a sidecar, this one or another, has the thread's lock.
func isOpen(dir string) bool {
	file, err := os.Open(filepath.Join(dir, logFile))
	if err != nil {
		return false
	}
	defer unlock(file)
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
