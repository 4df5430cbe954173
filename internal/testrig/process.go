package testrig

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

// Alive reports whether a process exists and is no zombie.
func Alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}

// AwaitDeath waits until none of the processes is alive.
func AwaitDeath(tb testing.TB, pids ...int) {
	tb.Helper()
	Eventually(tb, "processes to die", func() bool { return !slices.ContainsFunc(pids, Alive) })
}
