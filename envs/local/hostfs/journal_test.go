package hostfs

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// roleVariable makes the test binary commit everyChange, in the way that it names.
const roleVariable = "HOSTFS_TEST_ROLE"

const nobody = 65534

func playRole(role, dir, journals string) int {
	f, changes := New(journals), everyChange(machine.Path(dir))
	switch verb, number, _ := strings.Cut(role, " "); verb {
	case "die", "die-repairing":
		n, _ := strconv.Atoi(number)
		f, _ = failingAt(journals, n, func() error { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL); select {} })
		if verb == "die-repairing" {
			changes = nil
		}
	case "small-disk":
		signal.Ignore(syscall.SIGXFSZ)
		_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 16, Max: 1 << 16})
		changes[7].After = text(strings.Repeat("x", 1<<17))
	case "user":
		if os.Getuid() == 0 {
			_, _ = syscall.Setgid(nobody), syscall.Setuid(nobody)
		}
		changes = []machine.Change{changes[0], {Path: machine.Path(dir).Resolve(number), Before: text("x").Sum(), After: text("y")}}
		if number == "gone/new" {
			changes[1].Before = ""
		}
	}
	if err := f.Commit(changes, sandbox.Unconfined()); err != nil {
		fmt.Print(err)
	}
	return 0
}

func runRole(t *testing.T, role string, dir machine.Path, journals string) (failure string, killed bool) {
	cmd := exec.CommandContext(testrig.Context(t), os.Args[0], string(dir), journals)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	output, err := cmd.Output()
	if err != nil {
		require.EqualError(t, err, "signal: killed")
	}
	return string(output), err != nil
}

func repairs(journals string) []string {
	f := New(journals)
	f.Read(nil, 0, sandbox.Unconfined())
	return f.Repairs()
}

func TestAKillAtAnyWriteIsRepairedAndReported(t *testing.T) {
	outcomes := map[string]int{}
	for n := 2; ; n++ { // the first write starts the journal
		dir, journals := everyKind(t), t.TempDir()
		want := testrig.Tree(t, string(dir))
		if _, killed := runRole(t, fmt.Sprint("die ", n), dir, journals); !killed {
			break
		}
		reports := repairs(journals)
		require.Len(t, reports, 1, "write %d", n)
		_, outcome, _ := strings.Cut(reports[0], "has been ")
		if outcomes[outcome]++; outcome == "completed." {
			want = everyResult
		}
		require.Equal(t, want, testrig.Tree(t, string(dir)), "write %d: %s", n, reports[0])
		require.Empty(t, testrig.Tree(t, journals))
	}
	assert.Len(t, outcomes, 2)
	assert.Positive(t, outcomes["completed."])
	assert.Positive(t, outcomes["rolled back."])
}

// killedLate leaves a commit that has changed every file, but has not recorded so.
func killedLate(t *testing.T) (dir machine.Path, journals string, before map[string]string) {
	probe, n := everyKind(t), 0
	f := New(t.TempDir())
	f.fault = func() error {
		if data, _ := os.ReadFile(string(probe) + "/pair-moved"); string(data) != "one more" {
			n++
		}
		return nil
	}
	require.NoError(t, f.Commit(everyChange(probe), sandbox.Unconfined()))

	dir, journals = everyKind(t), t.TempDir()
	before = testrig.Tree(t, string(dir))
	_, killed := runRole(t, fmt.Sprint("die ", n+2), dir, journals)
	require.True(t, killed)
	require.Equal(t, "new\n", testrig.ReadFile(t, string(dir)+"/script"))
	return dir, journals, before
}

func TestAKillDuringARepairIsRepairedToo(t *testing.T) {
	dir, journals, before := killedLate(t)
	kills := 0
	for n := 2; ; n++ {
		if _, killed := runRole(t, fmt.Sprint("die-repairing ", n), dir, journals); !killed {
			break
		}
		kills++
	}
	assert.Greater(t, kills, 3)
	assert.Equal(t, before, testrig.Tree(t, string(dir)))
}

func TestARepairKeepsWhatTheUserWroteSince(t *testing.T) {
	dir, journals, _ := killedLate(t)
	testrig.WriteFile(t, string(dir)+"/script", "mine")
	testrig.WriteFile(t, string(dir)+"/inplace", "mine too")

	reports := repairs(journals)

	require.Len(t, reports, 1)
	assert.Contains(t, reports[0], "could not restore "+string(dir)+"/script: something else has changed it")
	assert.Contains(t, reports[0], "could not restore "+string(dir)+"/inplace")
	assert.Equal(t, "mine", testrig.ReadFile(t, string(dir)+"/script"))
	assert.Equal(t, "mine too", testrig.ReadFile(t, string(dir)+"/inplace"))
	assert.Equal(t, "x", testrig.ReadFile(t, string(dir)+"/gone/only"))
	_, kept, _ := strings.Cut(reports[0], "is kept as ")
	assert.Equal(t, "old\n", testrig.ReadFile(t, strings.TrimSuffix(kept, ").")))
}

func TestAJournalOfALaterVersionOrAnotherHostIsLeftAlone(t *testing.T) {
	for _, field := range []string{`"version":`, `"host":"`} {
		dir, journals, _ := killedLate(t)
		names, err := filepath.Glob(journals + "/*")
		require.NoError(t, err)
		testrig.WriteFile(t, names[0], strings.ReplaceAll(testrig.ReadFile(t, names[0]), field, field+"9"))
		assert.Empty(t, repairs(journals))
		assert.FileExists(t, names[0])
		assert.Equal(t, "new\n", testrig.ReadFile(t, string(dir)+"/script"))
	}
}

func TestALiveCommitIsNotRepaired(t *testing.T) {
	dir, journals := everyKind(t), t.TempDir()
	f := New(journals)
	f.fault = func() error {
		assert.Empty(t, repairs(journals))
		return nil
	}
	require.NoError(t, f.Commit(everyChange(dir), sandbox.Unconfined()))
	assert.Equal(t, everyResult, testrig.Tree(t, string(dir)))
}

func TestAWriteThatTheKernelCutsShortChangesNothing(t *testing.T) {
	dir := everyKind(t)
	before := testrig.Tree(t, string(dir))
	failure, _ := runRole(t, "small-disk", dir, t.TempDir())
	assert.Equal(t, "write "+string(dir)+"/to: file too large", failure)
	assert.Equal(t, before, testrig.Tree(t, string(dir)))
}

func TestAnOrdinaryUserMeetsPermissions(t *testing.T) {
	tests := map[string]struct {
		closed, target string
		refused        bool
	}{
		"patch/partial: a new file in a closed folder": {"gone", "gone/new", true},
		"a write-protected file":                       {"gone/only", "gone/only", true},
		"a writable file in a closed folder":           {"gone", "gone/only", false},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			dir := everyKind(t)
			for _, name := range []string{".", "script", "gone", "gone/only"} {
				_ = os.Chown(string(dir.Resolve(name)), nobody, nobody) // possible, and needed, only for root
			}
			require.NoError(t, os.Chmod(string(dir.Resolve(test.closed)), 0o555))
			t.Cleanup(func() { _ = os.Chmod(string(dir.Resolve(test.closed)), 0o755) })
			want := testrig.Tree(t, string(dir))

			failure, _ := runRole(t, "user "+test.target, dir, t.TempDir())

			if test.refused {
				assert.Equal(t, "write "+string(dir.Resolve(test.target))+": permission denied", failure)
			} else {
				assert.Empty(t, failure)
				want["script"], want["gone/only"] = "755 new\n", "644 y"
			}
			assert.Equal(t, want, testrig.Tree(t, string(dir)))
		})
	}
}
