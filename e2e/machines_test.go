package e2e

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// This file holds what the tests of reaching other machines share.

// farCommand is a program on a machine of its own, which has dir as its home and working folder.
func farCommand(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, stage.MachineVariable + "=far"}
	return cmd
}

// A daemon is a server that ends with its test.
type daemon struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout *bufio.Scanner
}

func startDaemon(t *testing.T, cmd *exec.Cmd) *daemon {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	d := &daemon{t, cmd, bufio.NewScanner(stdout)}
	deadline, _ := testrig.Context(t).Deadline()
	require.NoError(t, stdout.(*os.File).SetReadDeadline(deadline))
	t.Cleanup(func() { d.stop(syscall.SIGTERM) })
	return d
}

func startOurs(t *testing.T, dir string, args ...string) *daemon {
	t.Helper()
	return startDaemon(t, farCommand(dir, testrig.Binary(t), args...))
}

// line waits for the next line that it prints.
func (d *daemon) line() string {
	d.t.Helper()
	require.True(d.t, d.stdout.Scan(), "%v printed no more: %v", d.cmd.Args, d.stdout.Err())
	return d.stdout.Text()
}

func (d *daemon) stop(signal syscall.Signal) {
	_ = d.cmd.Process.Signal(signal)
	_ = d.cmd.Wait()
}

// runOurs runs the binary to its end, with dir as its home.
func runOurs(t *testing.T, dir string, args ...string) (output string, status int) {
	t.Helper()
	cmd := farCommand(dir, testrig.Binary(t), args...)
	cmd.Env = append(cmd.Env, "AGENT_SIDECAR_HOME="+dir)
	text, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	return string(text), cmd.ProcessState.ExitCode()
}

// writeCertificate puts cert.pem and key.pem, good for 127.0.0.1, in dir.
func writeCertificate(t *testing.T, dir string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	testrig.WriteFile(t, dir+"/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	testrig.WriteFile(t, dir+"/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// farEntry is a plan whose one other machine, "far", has the given keys.
func farEntry(format string, args ...any) stage.Plan {
	return stage.Plan{Config: "sandbox_mode = 'danger-full-access'", Home: stage.Files{
		"environments.toml": "[[environments]]\nid = 'far'\nconnect_timeout_sec = 60\ninitialize_timeout_sec = 60\n" + fmt.Sprintf(format, args...),
	}}
}

// workOn takes a turn that runs a command and applies a patch on a machine whose workdir is dir.
func workOn(t *testing.T, ed *editortest.Editor, id, dir string) {
	t.Helper()
	ed.Turn("work", editortest.Exec(id, "echo on $HARNESS_MACHINE"), editortest.Patch(id, "*** Add File: made.txt\n+there\n"), scripted.Say("done"))
	results := ed.LastRequest().Results()
	require.Contains(t, results[len(results)-2], "on far")
	require.FileExists(t, filepath.Join(dir, "made.txt"), results[len(results)-1])
	assert.Equal(t, "there\n", testrig.ReadFile(t, filepath.Join(dir, "made.txt")))
	assert.NoFileExists(t, ed.Path("made.txt"))
}

// countThrough runs a counter on "far", whose workdir is dir, while the link is
// broken again and again. No line may be lost or repeated.
func countThrough(t *testing.T, ed *editortest.Editor, dir string, times int, breakLink func()) {
	t.Helper()
	ed.Turn("count", scripted.Use("exec_command", map[string]any{
		"environment_id": "far", "yield_time_ms": 250,
		"cmd": "echo >>starts; i=0; until [ -e stop ]; do echo $((i+=1)); sleep 0.01; done; echo $i >last; echo end",
	}), scripted.Say("counting"))
	item := editortest.Items(ed.State().Turn(), thread.CommandRun)[0].ID
	output := func(s editortest.State) string {
		var text strings.Builder
		for _, event := range s.Events {
			if delta, ok := event.(thread.ItemDelta); ok && delta.ItemID == item {
				text.WriteString(delta.Text)
			}
		}
		return text.String()
	}
	connections := func(s editortest.State) (n int) {
		for _, event := range s.Events {
			if changed, ok := event.(thread.EnvironmentChanged); ok && changed.ID == "far" && changed.Status == thread.Ready {
				n++
			}
		}
		return n
	}
	await := func(what string, holds func(editortest.State) bool) editortest.State {
		return ed.Await(editortest.Condition{What: what, Check: func(s editortest.State) (bool, error) { return holds(s), nil }})
	}

	for range times {
		before := ed.State()
		before = await("more lines", func(s editortest.State) bool { return len(output(s)) > len(output(before)) })
		breakLink()
		await("a new connection", func(s editortest.State) bool { return connections(s) > connections(before) })
	}
	testrig.WriteFile(t, filepath.Join(dir, "stop"), "")
	got := output(await("the last line", func(s editortest.State) bool { return strings.HasSuffix(output(s), "end\n") }))

	want, err := exec.Command("seq", strings.TrimSpace(testrig.ReadFile(t, filepath.Join(dir, "last")))).Output()
	require.NoError(t, err)
	assert.Equal(t, string(want)+"end\n", got)
	assert.Equal(t, "\n", testrig.ReadFile(t, filepath.Join(dir, "starts")), "the command runs once")
}

// A cable is a loopback TCP proxy whose connections can be cut.
type cable struct {
	address string
	mu      sync.Mutex
	conns   []net.Conn
}

func layCable(t *testing.T, to string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &cable{address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		c.cut()
	})
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			c.mu.Lock()
			c.conns = append(c.conns, near, far)
			c.mu.Unlock()
			go pump(near, far)
			go pump(far, near)
		}
	}()
	return c
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.conns = nil
}
