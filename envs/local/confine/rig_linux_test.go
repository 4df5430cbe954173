//go:build sandbox

package confine

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// A rig is a scratch folder with a workspace in it, and a back end to try there.
type rig struct {
	*testing.T
	backend *backend
	dir     string
	profile sandbox.Profile
	failed  *Confinement // the attempt before, if its setup failed
	env     []string
	allow   bool // the answer to every dial
	dials   chan machine.Dial
}

func newRig(t *testing.T, b *backend) *rig {
	dir := testrig.Dir(t, map[string]string{"ws/.git/config": "git", "ws/old": "old", "outside": "outside", "home/.profile": ""})
	self, err := os.Executable()
	require.NoError(t, err)
	return &rig{
		T: t, backend: b, dir: dir, dials: make(chan machine.Dial, 10),
		profile: sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: at(dir, "ws")[0]}, machine.Info{}),
		env:     []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir + "/home", "SELF=" + self, "GORACE=atexit_sleep_ms=0"},
	}
}

func mustFind(t *testing.T, name string) *backend {
	b, err := findBackend(name)
	require.NoError(t, err)
	return b
}

// onEach also tries Landlock as Linux 6.2 has it, which leans on seccomp more.
func onEach(t *testing.T, test func(*rig)) {
	for name, b := range map[string]*backend{
		sandbox.Bubblewrap: mustFind(t, sandbox.Bubblewrap),
		sandbox.Landlock:   mustFind(t, sandbox.Landlock),
		"old landlock":     landlock(abiTruncate).backend(),
	} {
		t.Run(name, func(t *testing.T) { test(newRig(t, b)) })
	}
}

func (r *rig) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(testrig.Context(r), "/bin/bash", "-c", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = r.dir+"/ws", r.env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (r *rig) confine(cmd *exec.Cmd) *Confinement {
	var c *Confinement
	ready := make(chan struct{})
	c, err := r.backend.confine(cmd, r.profile, Options{Failed: r.failed, Announce: func(dial machine.Dial) {
		<-ready
		r.dials <- dial
		c.AnswerDial(dial.ID, r.allow)
	}})
	require.NoError(r, err)
	close(ready)
	r.Cleanup(c.Close)
	return c
}

// A running command has its output, of both streams, in a pipe.
type running struct {
	*exec.Cmd
	*Confinement
	output *bufio.Reader
}

// start tries again as an executor does, since sockets come and go on this machine.
func (r *rig) start(script string, adjust func(*exec.Cmd)) running {
	defer func(first *Confinement) { r.failed = first }(r.failed)
	for attempt := 1; ; attempt++ {
		cmd := r.command(script)
		if adjust != nil {
			adjust(cmd)
		}
		output, err := cmd.StdoutPipe()
		require.NoError(r, err)
		cmd.Stderr = cmd.Stdout
		c := r.confine(cmd)
		require.NoError(r, cmd.Start())
		if attempt == 20 || !c.SetupFailed(testrig.Context(r)) {
			return running{cmd, c, bufio.NewReader(output)}
		}
		require.Error(r, cmd.Wait())
		r.failed = c
	}
}

func (p running) line(t testing.TB) string {
	line, err := p.output.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

func (p running) finish(t testing.TB) (output string, failed, denied bool) {
	data, err := io.ReadAll(p.output)
	require.NoError(t, err)
	failed = p.Wait() != nil
	return string(data), failed, p.Denied(p.ProcessState.ExitCode(), data)
}

// run returns a script's output, and whether it looked like a denial.
func (r *rig) run(script string) (output string, failed, denied bool) {
	return r.start(script, nil).finish(r)
}

func (r *rig) can(script string) string {
	r.Helper()
	output, failed, _ := r.run(script)
	assert.False(r, failed, "%s failed: %s", script, output)
	return output
}

// cannot also proves that the sandbox ran the script, and so was not just broken.
func (r *rig) cannot(scripts ...string) {
	r.Helper()
	for _, script := range scripts {
		output, failed, _ := r.run("echo started; " + script)
		assert.True(r, failed, "%s succeeded: %s", script, output)
		assert.True(r, strings.HasPrefix(output, "started\n"), output)
	}
}

func (r *rig) listen(path string) net.Listener {
	require.NoError(r, os.MkdirAll(filepath.Dir(path), 0o700))
	listener, err := net.Listen("unix", path)
	require.NoError(r, err)
	r.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (r *rig) read(name string) string { return testrig.ReadFile(r, filepath.Join(r.dir, name)) }
