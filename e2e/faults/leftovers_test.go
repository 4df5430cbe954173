//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/wire"
)

// By default, input can wake a goroutine while SIGQUIT prints its stack, which ends the list there.
const steadyStacks = "GODEBUG=dontfreezetheworld=1"

var (
	threadsCode = regexp.MustCompile(`agent-sidecar/session[./]`)
	// A goroutine that is not blocked may be on its way out.
	notBlocked = regexp.MustCompile(`^goroutine .*\[runn(ing|able)`)
	// The registers are printed after the last goroutine.
	registers = regexp.MustCompile(`(?m)^(rip|pc) +0x`)
)

func (tr *trial) closeThread() { editortest.Call(tr.Editor, wire.ThreadClose, tr.Thread()) }

// checkGoroutines ends the sidecar, whose threads must be closed.
func (tr *trial) checkGoroutines() {
	logged := len(tr.Stderr())
	require.NoError(tr.t, syscall.Kill(tr.Client.Pid(), syscall.SIGQUIT)) // it lists its goroutines and dies
	<-tr.Client.Conn().Done()
	tr.Kill()
	_, goroutines, _ := strings.Cut(tr.Stderr()[logged:], "SIGQUIT")
	require.True(tr.t, registers.MatchString(goroutines), "the list of goroutines is cut short")
	require.Contains(tr.t, goroutines, "agent-sidecar/envs/remote.")
	for stack := range strings.SplitSeq(goroutines, "\n\n") {
		ofAThread := threadsCode.MatchString(stack) && !strings.Contains(stack, "(*Host).Watch")
		assert.False(tr.t, ofAThread && !notBlocked.MatchString(stack), "a closed thread left a goroutine: %s", stack)
	}
}

// awaitNoProcess waits until no process of the trial's has a name that begins with name.
func (tr *trial) awaitNoProcess(name string) {
	awaitNone(tr.t, name, func(dir string) bool {
		environ, _ := os.ReadFile(dir + "/environ")
		return strings.Contains(string(environ), "HOME="+tr.Root)
	})
}

// awaitNoKeeper knows this test's keepers by their namespace, as they inherit no variable.
func awaitNoKeeper(t *testing.T) {
	ours, err := os.Readlink("/proc/self/ns/mnt")
	require.NoError(t, err)
	awaitNone(t, "sidecar-keeper", func(dir string) bool {
		namespace, _ := os.Readlink(dir + "/ns/mnt")
		return namespace == ours
	})
}

func awaitNone(t *testing.T, name string, isOurs func(procDir string) bool) {
	testrig.Eventually(t, "every process "+name+"* to end", func() bool {
		dirs, err := filepath.Glob("/proc/[0-9]*")
		return err == nil && !slices.ContainsFunc(dirs, func(dir string) bool {
			comm, _ := os.ReadFile(dir + "/comm")
			return strings.HasPrefix(string(comm), name) && isOurs(dir)
		})
	})
}
