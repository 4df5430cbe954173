//go:build sandbox

package confine

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/testrig"
)

// python returns a command that runs a script with the C library as c.
func python(script string) string {
	return "/usr/bin/python3 -c 'import ctypes, os; c = ctypes.CDLL(None)\n" + script + "'"
}

// newTerminal returns a terminal of the user's.
func (r *rig) newTerminal() *os.File {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(r, err)
	require.NoError(r, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(r, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(r, err)
	r.Cleanup(func() { _, _ = terminal.Close(), master.Close() })
	return terminal
}

func TestACommandOpensOnlyItsOwnTerminals(t *testing.T) {
	withExceptions(t, func(r *rig) {
		theirs := r.newTerminal().Name()
		r.cannot(": <"+theirs, ": >"+theirs, ": <>"+theirs, "ln -s "+theirs+" link && : <link")
		r.cannot(python(`os.open("` + theirs + `", os.O_ACCMODE)`)) // which is enough to change its settings
		r.can(`script -qec ': <$(tty) && : >$(tty) && : </dev/stdin' /dev/null`)

		output, failed, _ := r.start(": </dev/tty && : </dev/stdin && setsid -w sh -c ': <>/dev/stdin'", func(cmd *exec.Cmd) {
			cmd.Stdin, cmd.SysProcAttr.Setctty = r.newTerminal(), true
		}).finish(r)
		assert.False(r, failed, output)
	})
}

func TestAClosedTerminalsNumberGivesNoAccess(t *testing.T) {
	onLandlock(t, func(r *rig) {
		input, feed, err := os.Pipe()
		require.NoError(r, err)
		defer input.Close()
		defer feed.Close()
		p := r.start("script -qec true /dev/null </dev/null; echo closed; read name; : <>$name", func(cmd *exec.Cmd) { cmd.Stdin = input })
		p.line(r)
		fmt.Fprintln(feed, r.newTerminal().Name()) // it gets the lowest free number
		output, _, _ := p.finish(r)
		assert.Contains(r, output, "Permission denied")
	})
}

func TestSharedMemoryIsTheCommandsOwn(t *testing.T) {
	withExceptions(t, func(r *rig) {
		theirs := fmt.Sprint("/dev/shm/confine-test-", os.Getpid())
		testrig.WriteFile(r, theirs, "theirs")
		defer func() { _ = os.Remove(theirs) }()
		own := theirs + "-own"
		r.env = append(r.env, "THEIRS="+theirs, "OWN="+own)
		r.cannot("cat $THEIRS", "rm $THEIRS", "chmod 666 $THEIRS", "mv $THEIRS $OWN-1", "ln $THEIRS $OWN-2", "$SELF try truncate $THEIRS")
		r.run("echo x >$THEIRS; touch $OWN-3; mv $OWN-3 $THEIRS")
		assert.Equal(r, "theirs", testrig.ReadFile(r, theirs))

		assert.Equal(r, "a\nb\n", r.can("set -e; echo a >$OWN; cat $OWN; mkdir $OWN-d; mv $OWN $OWN-d/f; cd $OWN-d; ln -s f l; echo b >l; chmod 600 f; cat f; rm l"))
		assert.Eventually(r, func() bool { return unix.Access(own+"-d", unix.F_OK) != nil }, time.Minute, time.Millisecond)
		r.can(python(`import multiprocessing as m, multiprocessing.shared_memory as s
assert m.Pool(2).map(abs, [-1]) == [1]
a = s.SharedMemory(create=True, size=1); a.buf[0] = 7
b = s.SharedMemory(a.name); assert b.buf[0] == 7; a.unlink()`))
	})
}

func TestIPCObjectsAreTheCommandsOwn(t *testing.T) {
	onEach(t, func(r *rig) {
		for kind, create := range map[string]string{"m": "-M 1", "s": "-S 1", "q": "-Q"} {
			create = "ipcmk " + create + " | grep -o '[0-9]*$'"
			id, err := r.command(create).Output()
			require.NoError(r, err)
			remove := fmt.Sprintf("ipcrm -%s %s", kind, strings.TrimSpace(string(id)))
			r.cannot(remove)
			r.asUser(remove)
			r.can(fmt.Sprintf("ipcrm -%s $(%s)", kind, create))
		}

		key, queue := os.Getpid(), fmt.Sprintf(`b"/confine-test-%d"`, os.Getpid())
		id, err := unix.SysvShmGet(key, 1, unix.IPC_CREAT|unix.IPC_EXCL|0o600)
		require.NoError(r, err)
		r.asUser(python("assert c.mq_open(" + queue + ", os.O_CREAT, 0o600, None) >= 0"))
		r.can(python(fmt.Sprintf("assert c.shmget(%d, 0, 0) == c.shmat(%d, None, 0) == c.mq_open(%s, 0) == c.mq_unlink(%[3]s) == -1", key, id, queue)))
		r.asUser(fmt.Sprintf("ipcrm -m %d; %s", id, python("assert c.mq_unlink("+queue+") == 0")))

		r.can(python(fmt.Sprintf(`id = c.shmget(%d, 1, 0o1600); assert id == c.shmget(%[1]d, 1, 0o1600) >= 0 and c.shmat(id, None, 0) != -1
assert c.mq_open(%s, os.O_CREAT, 0o600, None) >= 0 and c.mq_send(c.mq_open(%[2]s, os.O_WRONLY), b"a", 1, 0) == c.mq_unlink(%[2]s) == 0`, key, queue)))
		assert.Eventually(r, func() bool { _, err := unix.SysvShmGet(key, 0, 0); return err != nil }, time.Minute, time.Millisecond)
	})
}

func TestTheUsersProcessesCannotBeSlowedOrRead(t *testing.T) {
	withExceptions(t, func(r *rig) {
		// Without root's powers, or the kernel itself would refuse.
		users := exec.Command("setpriv", "--no-new-privs", "sh", "-c", "echo; exec sleep 1000")
		if os.Getuid() == 0 {
			users.Args = append([]string{"setpriv", "--bounding-set=-all"}, users.Args[1:]...)
		}
		users.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		started, err := users.StdoutPipe()
		require.NoError(r, err)
		require.NoError(r, users.Start())
		defer func() { _, _ = users.Process.Kill(), users.Wait() }()
		_, err = started.Read(make([]byte, 1))
		require.NoError(r, err)

		pid := strconv.Itoa(users.Process.Pid)
		for _, change := range []string{"renice -n 19 -p", "renice -n 19 -g", "ionice -c 3 -p", "ionice -c 3 -P", "taskset -p ffffffff", "chrt -b -p 0"} {
			r.cannot(change + " " + pid)
			r.can("set -m; sleep 1000 & " + change + " $!; code=$?; kill -9 $!; exit $code")
		}
		for _, dir := range []string{"/proc/" + pid, fmt.Sprint("/proc/", os.Getpid()), fmt.Sprintf("/proc/%d/task/%[1]d", os.Getpid())} {
			r.cannot("grep -q . "+dir+"/environ", ": <"+dir+"/mem", "grep -q . "+dir+"/maps", ": <"+dir+"/fd/1", "cd "+dir+" && : <mem",
				"grep -q . "+dir+"/cmdline", "cd "+dir+" && grep -q . cmdline", "readlink "+dir+"/fd/1", "readlink "+dir+"/cwd", "ls "+dir+"/cwd/", "ls "+dir+"/root/")
		}
		assert.Contains(r, r.can("cat /proc/meminfo /etc/mtab /proc/net/unix >/dev/null && cd /proc/$$ && cat cmdline; true"), "meminfo")
	})
}

func TestAHiddenProgramCannotBeRunAsAnInterpreter(t *testing.T) {
	onEach(t, func(r *rig) {
		r.asUser("mkdir bin out; cp /bin/echo bin/hidden")
		r.profile.DenyRead = []string{r.dir + "/ws/bin/hidden"}
		r.cannot("echo '#!bin/hidden' >out/script; chmod +x out/script; out/script")
		r.can("cp /bin/echo out/new && out/new && cp /bin/echo bin/new")
		r.can("bin/new")
	})
}

func TestGitsAbsentSettingsCannotBeCreated(t *testing.T) {
	onLandlock(t, func(r *rig) {
		r.makeRepository()
		r.asUser("rm -r .git/hooks")
		r.profile = r.profile.Granting(at(r.dir, "ws/.git")...)
		r.cannot("echo /tmp >.git/commondir", "ln -s ../old .git/config.worktree", "mkdir .git/hooks", "mkdir h && mv h .git/hooks",
			"ln old .git/modules/lib/sub/commondir", "touch .git/worktrees/linked/config.worktree")
		r.can("git worktree add -q new")
	})
}

func TestTheUsersKeyringsTakeNoKeys(t *testing.T) {
	onEach(t, func(r *rig) {
		// The process's own keyring stands in for them, and leaves nothing behind.
		r.can(python(fmt.Sprintf(`assert c.syscall(%d, b"user", b"a", b"b", 1, %d) == -1`, unix.SYS_ADD_KEY, unix.KEY_SPEC_PROCESS_KEYRING)))
	})
}
