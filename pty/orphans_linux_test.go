package pty_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/pty"
)

// runaways starts descendants that detach in every way, each of which prints its
// id once it has. The leader stays if the script goes on.
const runaways = `
stay='echo $$; exec sleep 1000 >/dev/null 2>&1'
sh -c "$stay" &
(setsid sh -c "$stay" &)
(env -i /usr/bin/setsid /bin/sh -c "trap '' TERM HUP; $stay" &)
(nohup sh -c "$stay" </dev/null 2>&1 &) | head -n 1
bash -mc 'sh -c "$0" &' "$stay" </dev/null 2>/dev/null
(setsid sh -c 'echo $$; exec >/dev/null 2>&1; kill -STOP $$' &)
`

const runawayCount = 6

// readPIDs returns the live processes whose ids are the first count lines.
func readPIDs(t *testing.T, from io.Reader, count int) (pids []int) {
	for lines := bufio.NewScanner(from); len(pids) < count && lines.Scan(); {
		pid, err := strconv.Atoi(strings.TrimSpace(lines.Text()))
		require.NoError(t, err)
		require.True(t, testrig.Alive(pid))
		pids = append(pids, pid)
	}
	require.Len(t, pids, count)
	return pids
}

// output reads a process whose events fit the reader's buffer.
type output struct{ *pty.Process }

func (o output) Read(buffer []byte) (int, error) {
	event, ok := <-o.Events()
	if !ok {
		return 0, o.Err()
	}
	return copy(buffer, event.Data), nil
}

func start(t *testing.T, s *pty.Supervisor, cmd pty.Command, pidCount int) (*pty.Process, []int) {
	p, err := s.Start(cmd)
	require.NoError(t, err)
	return p, readPIDs(t, output{p}, pidCount)
}

func requireDead(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		require.False(t, testrig.Alive(pid), "process %d lives", pid)
	}
}

func TestTerminateEndsEveryDescendantAndNothingElse(t *testing.T) {
	t.Parallel()
	s := supervisor(t)
	_, bystanders := start(t, s, shell(runaways), runawayCount)
	onTerminal := shell(runaways + "sleep 1000")
	onTerminal.TTY = true

	trees := map[*pty.Process][]int{}
	for _, cmd := range []pty.Command{shell(runaways + "sleep 1000"), onTerminal, shell(runaways)} {
		p, pids := start(t, s, cmd, runawayCount)
		trees[p] = pids
		require.NoError(t, p.Terminate())
	}
	for p, pids := range trees {
		finish(t, p)
		<-p.Gone()
		requireDead(t, pids)
	}
	for _, pid := range bystanders {
		assert.True(t, testrig.Alive(pid), "another command's process %d was hit", pid)
	}
	require.NoError(t, s.Close())
	requireDead(t, bystanders)
}

func TestCloseDoesNotRepeatSIGTERM(t *testing.T) {
	t.Parallel()
	s, log := supervisor(t), testrig.Dir(t, nil)+"/log"
	p, _ := start(t, s, shell("trap 'echo term >>"+log+"; echo $$' TERM; exec 2>/dev/null; echo $$; while :; do sleep 0.01; done"), 1)
	require.NoError(t, p.Terminate())
	pids := readPIDs(t, output{p}, 1)
	require.NoError(t, s.Close())
	requireDead(t, pids)
	assert.Equal(t, "term\n", testrig.ReadFile(t, log))
}

func TestDescendantsEndWithAKilledOwner(t *testing.T) {
	t.Parallel()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"="+runaways+"echo $PPID; sleep 1000")
	owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	pids := readPIDs(t, stdout, runawayCount+1) // the keeper among them

	require.NoError(t, syscall.Kill(-owner.Process.Pid, syscall.SIGKILL))
	require.Error(t, owner.Wait())
	testrig.AwaitDeath(t, pids...)
}

func TestTerminateOutrunsAChainOfRespawns(t *testing.T) {
	t.Parallel()
	// Each link starts the next in a new session and dies when it is told to.
	cmd := shell(`echo $$; eval "$LINK"`)
	cmd.Env = append(cmd.Env, `LINK=trap 'setsid sh -c "$LINK" & exit' TERM; sleep 1000 & wait`)
	p, _ := start(t, supervisor(t), cmd, 1)
	require.NoError(t, p.Terminate())
	finish(t, p)
	<-p.Gone()
}

func TestTerminateDoesNotWaitForAStrangerWhoHoldsTheOutput(t *testing.T) {
	t.Parallel()
	p, pids := start(t, supervisor(t), shell("echo $$; exec sleep 1000"), 1)
	held, err := os.OpenFile("/proc/"+strconv.Itoa(pids[0])+"/fd/1", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer held.Close()
	require.NoError(t, p.Terminate())
	_, exit := finish(t, p)
	assert.Equal(t, "SIGTERM", exit.Signal)
}

func TestKilledKeeperIsReportedAndReplaced(t *testing.T) {
	t.Parallel()
	s := supervisor(t)
	p, pids := start(t, s, shell("sleep 1000 & echo $PPID; echo $$; echo $!; wait"), 3)
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	for event := range p.Events() {
		assert.Nil(t, event.Exit)
	}
	require.ErrorContains(t, p.Err(), "outcome is unknown")
	testrig.AwaitDeath(t, pids...)

	p, err := s.Start(shell("kill $PPID; echo anew"))
	require.NoError(t, err)
	text, _ := finish(t, p)
	assert.Equal(t, "anew\n", text)
}

func TestChildInheritsNothingOfOurs(t *testing.T) {
	leftOpen, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 20) // as by a careless editor
	require.NoError(t, err)
	defer os.NewFile(uintptr(leftOpen), "").Close()
	s := supervisor(t)
	start(t, s, shell("echo $$; exec sleep 1000"), 1) // whose streams must not leak either
	p, err := s.Start(shell(`ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; tr '\0' '\n' </proc/$PPID/environ`))
	require.NoError(t, err)
	text, _ := finish(t, p)
	// Descriptor 3 is the folder that ls reads. Signals 32 and 33 are the C library's, which make leaves ignored.
	assert.Regexp(t, "^0 1 2 3 SigBlk: 0{16} SigIgn: 0{7}[01][08]0{7} GOMAXPROCS=1 GOGC=25$", strings.Join(strings.Fields(text), " "))
}

func TestNoDescriptorIsLeft(t *testing.T) {
	s := supervisor(t)
	round := func() (open int) {
		for _, cmd := range []pty.Command{{Program: "/bin/true", TTY: true}, {Program: "/bin/true", PipeStdin: true}, {Program: "/absent", TTY: true}, {Program: "/absent"}} {
			cmd.Argv, cmd.Dir = []string{"true"}, "/"
			if p, err := s.Start(cmd); err == nil {
				finish(t, p)
			}
		}
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	first := round()
	assert.Equal(t, first, round())
}
