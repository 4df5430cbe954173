//go:build sandbox

package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/confine/entry"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// "$SELF try NAME ARG..." makes the calls that no shell command does.
func init() {
	if len(os.Args) < 3 || os.Args[1] != "try" {
		return
	}
	if err := attempts[os.Args[2]](os.Args[3:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

var attempts = map[string]func(args []string) error{
	"xattr": func(args []string) error {
		return errors.Join(unix.Setxattr(args[0], "user.a", []byte("b"), 0), unix.Removexattr(args[0], "user.a"))
	},
	"fchmod": func(args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		return file.Chmod(0o600)
	},
	"truncate": func(args []string) error { return os.Truncate(args[0], 0) },
	"exchange": func(args []string) error {
		return unix.Renameat2(unix.AT_FDCWD, args[0], unix.AT_FDCWD, args[1], unix.RENAME_EXCHANGE)
	},
	// It finds a free port as test frameworks do, and then listens there.
	"free-port": func([]string) error {
		fd, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err := unix.Bind(fd, &unix.SockaddrInet4{}); err != nil {
			return err
		}
		name, _ := unix.Getsockname(fd)
		_ = unix.Close(fd)
		address := fmt.Sprint(":", name.(*unix.SockaddrInet4).Port)
		return errors.Join(useSocket("own-tcp4", address), useSocket("own-tcp4", address))
	},
	"many-sockets": func([]string) error {
		for range 5000 {
			fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
			if err != nil {
				return err
			}
			_ = unix.Close(fd)
		}
		return nil
	},
	"probe": func([]string) error {
		_, err := probeLandlock()
		return err
	},
	// A thread can have only one listener, so this one leaves none for a supervisor.
	"probe-unsupervised": func([]string) error {
		filter, err := filterFile(seccompFilter(sandbox.Open, nil))
		if err != nil {
			return err
		}
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		if _, err := entry.LoadFilter(int(filter.Fd())); err != nil {
			return err
		}
		b, err := probeBubblewrap()
		if err == nil {
			fmt.Print(b.Gap)
		}
		return err
	},
	"device": func([]string) error {
		fd, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		_ = unix.BindToDevice(fd, "")
		if err := unix.Listen(fd, 1); err != nil {
			return err
		}
		device, err := unix.GetsockoptString(fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE)
		fmt.Print(device)
		return err
	},
	"sendto": func(args []string) error {
		port, _ := strconv.Atoi(args[0])
		fd, _ := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
		return unix.Sendto(fd, []byte("confined"), 0, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	},
	// It opens a path that another thread keeps changing, and prints what it reads or writes "x".
	"race": func(args []string) error {
		flags, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		path := make([]byte, 64)
		go func() {
			for {
				for _, name := range args[1:] {
					copy(path, name+"\x00")
					runtime.Gosched()
				}
			}
		}()
		for cwd, i := unix.AT_FDCWD, 0; i < 600; i++ {
			copy(path, args[1+i%len(args[1:])]+"\x00")
			if fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&path[0])), uintptr(flags)); errno == 0 {
				text := make([]byte, 16)
				n, _ := unix.Read(int(fd), text)
				fmt.Print(string(text[:max(n, 0)]))
				_, _ = unix.Write(int(fd), []byte("x"))
				_ = unix.Close(int(fd))
			}
		}
		return nil
	},
}

// withExceptions runs a test with .git read-only, and again with .env hidden too, when every open is supervised.
func withExceptions(t *testing.T, test func(*rig)) {
	t.Run("read-only", func(t *testing.T) { onEach(t, test) })
	t.Run("hidden", func(t *testing.T) {
		onEach(t, func(r *rig) {
			r.hideEnv()
			test(r)
		})
	})
}

func (r *rig) hideEnv() {
	testrig.WriteFile(r, r.dir+"/ws/.env", "secret")
	r.profile.DenyRead = []string{r.dir + "/ws/.env"}
}

func onLandlock(t *testing.T, test func(*rig)) {
	onEach(t, func(r *rig) {
		if r.backend.Backend == sandbox.Landlock {
			test(r)
		}
	})
}

func TestAReadOnlyFolderHoldsInsideAWritableOne(t *testing.T) {
	withExceptions(t, func(r *rig) {
		r.cannot("echo x >.git/config", "echo x >>.git/config", "echo x 1<>.git/config", "touch .git/new", "mkdir .git/new", "mkfifo .git/new",
			"ln -s a .git/new", "ln old .git/new", "mv old .git/new", "rm .git/config", "mv .git/config c", "mv .git moved",
			"mkdir e && $SELF try exchange e .git", "$SELF try truncate .git/config", "$SELF socket own-unix .git/new",
			"ln .git/config hard", "ln -s .git/config soft && echo x >soft", "ln -s .git/new ahead && echo x >ahead",
			"exec 3<.git/config; echo x >/dev/fd/3", "cd .git; echo x >/proc/self/cwd/config", "exec 3<.git; touch /proc/self/fd/3/new")
		assert.Equal(r, "config\ngit", r.can("ls .git; cat .git/config"))
	})
}

func TestRulesNestToAnyDepth(t *testing.T) {
	withExceptions(t, func(r *rig) {
		testrig.WriteFile(r, r.dir+"/ws/a/kept/b/open/c/kept", "kept")
		r.profile = r.profile.Granting(at(r.dir, "ws/a/kept/b/open")...)
		r.profile.ReadOnly = append(r.profile.ReadOnly, at(r.dir, "ws/a/kept", "ws/a/kept/b/open/c/kept")...)
		r.can("touch a/new a/kept/b/open/new a/kept/b/open/c/new")
		r.cannot("touch a/kept/new", "touch a/kept/b/new", "echo x >a/kept/b/open/c/kept", "mv a z", "mv a/kept/b/open z",
			"cd a/kept/b/open; mv c z", "cd a/kept/b/open/c; mv new kept")
	})
}

func TestAFolderWithExceptionsWorksAsUsual(t *testing.T) {
	withExceptions(t, func(r *rig) {
		for script, want := range map[string]string{
			"echo a >f && sed -i s/a/b/ f && echo c >>f && cat f && rm f":                                        "b\nc\n",
			"mkdir -p d/e/ && cp /bin/echo d/e/echo && mv d g && g/e/echo ran && rm -r g/":                       "ran\n",
			"cp /bin/echo . && ./echo ran":                                                                       "ran\n",
			"ln -s made link && echo a >link && ln made hard && $SELF try truncate link && wc -c <hard":          "0\n",
			"(umask 0; touch u; mkdir v); (umask 77; touch w); stat -c %a u v w":                                 "666\n777\n600\n",
			"touch -d @5 t && ln -s t l && touch -hd @7 l && chmod 640 l && chown $UID t && stat -c %a.%Y t l":   "640.5\n777.7\n",
			"mkfifo p && { echo a >p & cat p; wait; } && { cat p & echo b >p; wait; }":                           "a\nb\n",
			"mkfifo q; timeout 0.1 bash -c 'trap \"exit\" TERM; : <q'; echo $?":                                  "124\n",
			"echo a | cat /dev/stdin <(echo b); exec 3>o; echo c >/dev/fd/3; cat o; echo d >/dev/stderr":         "a\nb\nc\nd\n",
			"head -1 /proc/self/status /proc/thread-self/comm -q; wc -c </dev/null":                              "Name:\thead\nhead\n0\n",
			"script -qec 'echo a 1<>/dev/tty' /dev/null":                                                         "a\r\n",
			"set -C; { echo >old; mkdir old; rmdir absent; echo >absent/f; } 2>&1 | sed 's/.*: //'":              "cannot overwrite existing file\nFile exists\nNo such file or directory\nNo such file or directory\n",
			"git init -q r && cd r && touch f && git add f && git -c user.name=a -c user.email=a@b commit -qm a": "",
		} {
			assert.Equal(r, want, r.can(script), script)
		}
	})
}

func TestAHiddenFileInAWritableFolderStaysHidden(t *testing.T) {
	onEach(t, func(r *rig) {
		r.hideEnv()
		testrig.WriteFile(r, r.dir+"/ws/private/echo", testrig.ReadFile(r, "/bin/echo"))
		require.NoError(r, os.Chmod(r.dir+"/ws/private/echo", 0o755))
		r.profile.DenyRead = append(r.profile.DenyRead, r.dir+"/ws/private")
		r.cannot("cat .env", "cat <>.env", "ln -s .env soft && cat soft", "ln .env hard", "mv .env e", "rm .env", "cat /proc/self/cwd/.env", "private/echo")

		// The supervisor could do these, and must not for the command.
		executor := fmt.Sprint("/proc/", os.Getpid())
		r.cannot("cat "+executor+"/environ", "cat "+executor+"/maps", "cat "+executor+"/root/"+r.dir+"/outside", "echo x 1<>../outside")
		r.cannot("touch closed && chmod 0 closed && cat closed", "mkdir shut && chmod 500 shut && touch shut/f", "chown 12345 old")
	})
}

func TestChangingAPathDuringACallGainsNothing(t *testing.T) {
	withExceptions(t, func(r *rig) {
		r.can(fmt.Sprintf("$SELF try race %d old .git/config ../outside", unix.O_WRONLY))
		assert.Equal(r, "xld git outside", r.read("ws/old")+" "+r.read("ws/.git/config")+" "+r.read("outside"))
		output := r.can(fmt.Sprintf("$SELF try race %d ../outside .env", unix.O_RDONLY))
		assert.Contains(r, output, "outside")
		assert.NotContains(r, output, "secret")
	})
}

func TestAttributesChangeOnlyWhereFilesDo(t *testing.T) {
	onEach(t, func(r *rig) {
		for _, change := range []string{"chmod 600", "chown $UID", "touch -cd @1", "$SELF try fchmod"} {
			r.can(change + " old")
			r.cannot(change+" ../outside", change+" .git/config", "ln -sf ../outside link && "+change+" link", "exec 3<../outside; "+change+" /dev/fd/3")
		}
		if r.command("$SELF try xattr old").Run() == nil { // not every disk has them
			r.can("$SELF try xattr old")
			r.cannot("$SELF try xattr ../outside", "$SELF try xattr .git/config")
		}
	})
}

func TestCommandsReachTheirOwnServers(t *testing.T) {
	addresses := []string{"tcp 127.0.0.1:0", "tcp4 0.0.0.0:0", "tcp :0", "unix sock", "unix $PWD/sock", "unix @$PWD", "unixpacket sock"}
	if listener, err := net.Listen("tcp", "[::1]:0"); err == nil {
		_ = listener.Close()
		addresses = append(addresses, "tcp [::1]:0", "tcp6 [::]:0")
	}
	onEach(t, func(r *rig) {
		for _, address := range addresses {
			r.can("$SELF socket own-" + address)
			server := r.start("$SELF socket serve-"+address, nil)
			network, _, _ := strings.Cut(address, " ")
			r.can(fmt.Sprintf("$SELF socket %s '%s'", network, server.line(r)))
			require.NoError(r, server.Wait(), address)
		}
		r.can("$SELF try free-port && $SELF try many-sockets")
		r.cannot("curl -sS http://localhost:1")
		assert.Empty(r, r.dials)
	})
}

func TestAServerListensOnLoopbackOnly(t *testing.T) {
	onLandlock(t, func(r *rig) { assert.Equal(r, "lo", r.can("$SELF try device")) })
}

func TestTheProxysPortLeadsNowhereElse(t *testing.T) {
	onLandlock(t, func(r *rig) {
		holder := r.confine(r.command(":")) // keeps the proxy on its port
		port := holder.gate.address.Port
		other, err := net.Listen("tcp", fmt.Sprint("127.0.0.2:", port))
		require.NoError(r, err)
		defer other.Close()
		r.can(fmt.Sprint("echo >/dev/tcp/127.0.0.1/", port))
		r.cannot(fmt.Sprint("echo >/dev/tcp/127.0.0.2/", port), fmt.Sprint("$SELF socket tcp [::ffff:127.0.0.2]:", port))
	})
}

func TestTheUsersServersCannotBePassedOffAsOwn(t *testing.T) {
	onLandlock(t, func(r *rig) {
		// The command's server has the same port on another address, or had the same path.
		theirs, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(r, err)
		defer theirs.Close()
		r.listen(r.dir + "/ws/theirs")
		for address, script := range map[string]string{
			fmt.Sprint("tcp 127.0.0.2:", theirs.Addr().(*net.TCPAddr).Port): "$SELF socket tcp " + theirs.Addr().String(),
			"unix own": "mv theirs own && $SELF socket unix own",
		} {
			server := r.start("exec $SELF socket serve-"+address, nil)
			server.line(r)
			output, _, denied := r.run(script)
			assert.True(r, denied, output)
			require.NoError(r, server.Process.Kill())
			server.finish(r)
		}

		datagrams, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(r, err)
		defer datagrams.Close()
		r.cannot(fmt.Sprint("$SELF try sendto ", datagrams.LocalAddr().(*net.UDPAddr).Port))
	})
}

func TestSignalsStayAmongTheCommandsProcesses(t *testing.T) {
	onEach(t, func(r *rig) {
		users := exec.Command("sleep", "1000")
		users.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		require.NoError(r, users.Start())
		defer func() { _, _ = users.Process.Kill(), users.Wait() }()
		pid := strconv.Itoa(users.Process.Pid)
		r.cannot("kill "+pid, "kill -- -"+pid, "prlimit --cpu=1000 --pid "+pid)

		r.can("sleep 1000 & kill -9 $!")
		r.can("set -m; sleep 1000 & kill -9 -- -$!")
		r.can("mkfifo p; setsid bash -c 'echo $$ >p; exec sleep 1000' & kill -9 $(cat p)")
	})
}

func TestAChildsExitInterruptsNoCall(t *testing.T) {
	onLandlock(t, func(r *rig) {
		r.can(`sh -ec 'for i in $(seq 40); do sleep 1000 >&- 2>&- & a=$!; sleep 1000 >&- 2>&- & kill -9 $a $!; done'`)
	})
}

func TestTheProbeFailsWhereNoSupervisorCanRun(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Landlock))
	require.NoError(t, r.command("$SELF try probe").Run())
	output, failed, _ := r.run("$SELF try probe")
	assert.True(t, failed)
	assert.Contains(t, output, "user notification")
}

func TestACommandCannotGiveFilesOtherPaths(t *testing.T) {
	newRig(t, mustFind(t, sandbox.Landlock)).cannot("unshare -Um --propagation unchanged true", "unshare -U --keep-caps --root=/ true")
}

// BenchmarkFileCalls shows what a supervisor adds to each call, by how much of the work it has.
func BenchmarkFileCalls(b *testing.B) {
	for _, variant := range []string{"unconfined", "read-only exception", "hidden exception", sandbox.Bubblewrap} {
		for work, script := range map[string]string{"create": ": >f$i", "write": ": >f", "read": ": <f"} {
			b.Run(variant+"/"+work, func(b *testing.B) {
				dir := testrig.Dir(b, map[string]string{".git/config": "", ".env": "", "f": ""})
				options := sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: machine.Path(dir), Backend: sandbox.Landlock}
				switch variant {
				case "hidden exception":
					options.DenyRead = []string{".env"}
				case sandbox.Bubblewrap:
					options.Backend = variant
				}
				cmd := exec.Command("/bin/bash", "-ec", fmt.Sprintf("for ((i = 0; i < %d; i++)); do %s; done", b.N, script))
				if cmd.Dir = dir; variant != "unconfined" {
					c, err := Command(cmd, sandbox.New(options, machine.Info{}), Options{})
					require.NoError(b, err)
					defer c.Close()
				}
				b.ResetTimer()
				require.NoError(b, runQuietly(cmd))
			})
		}
	}
}
