//go:build containers && ssh && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

// An engine is a Podman with storage of its own. Its containers have BusyBox and no network.
// On its PATH, docker is Podman too, so that no test can reach this machine's Docker.
type engine struct {
	t         *testing.T
	dir, path string
	app       string // is /app in every container
}

func startEngine(t *testing.T) *engine {
	t.Parallel()
	return newEngine(t)
}

func newEngine(t *testing.T) *engine {
	dir := testrig.Dir(t, map[string]string{
		"root/etc/passwd":     "root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::/home/dev:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
		"root/home/dev/.keep": "", "root/app/.keep": "", "root/var/tmp/.keep": "", "root/tmp/.keep": "",
		"app/file.txt":      "far\n",
		"laptop/app/go.mod": "",
	})
	e := &engine{t, dir, dir + "/bin:/usr/bin:/bin:/usr/sbin", dir + "/app"}
	podman, err := exec.LookPath("podman")
	require.NoError(t, err)
	e.install("podman", fmt.Sprintf(`exec %s --runtime runc --runtime-flag root=%s/runc --root %[2]s/storage --runroot %[2]s/run --tmpdir %[2]s/tmp \
		--storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"`, podman, dir))
	e.install("docker", `exec podman "$@"`)
	e.sh(`mkdir root/bin && cp "$(command -v busybox)" root/bin && for name in $(busybox --list); do ln -s busybox root/bin/$name 2>/dev/null; done
		for library in $(ldd root/bin/busybox | grep -o '/[^ ]*'); do cp --parents $library root; done
		chmod -R a+rX . && chmod 1777 root/tmp root/var/tmp && chown -R 1000:1000 root/home/dev && chmod -R a+w app`)
	t.Cleanup(func() { e.sh("podman rm --all --force --time 0") })
	return e
}

func (e *engine) install(name, script string) {
	testrig.WriteFile(e.t, e.dir+"/bin/"+name, "#!/bin/sh\n"+script+"\n")
	require.NoError(e.t, os.Chmod(e.dir+"/bin/"+name, 0o755))
}

func (e *engine) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = e.dir, []string{"PATH=" + e.path, "HOME=" + e.dir + "/laptop", "AGENT_SIDECAR_HOME=" + e.dir + "/config"}
	return cmd
}

func (e *engine) sh(script string) string {
	e.t.Helper()
	output, err := e.command("sh", "-c", script).CombinedOutput()
	require.NoError(e.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (e *engine) run(name, options string) {
	e.t.Helper()
	e.sh(fmt.Sprintf(`podman run --detach --name %s --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 \
		--env HARNESS_MACHINE=far --volume $PWD/app:/app %s --rootfs $PWD/root /bin/busybox sleep 600`, name, options))
}

// ours runs the binary in a project on the laptop.
func (e *engine) ours(wantStatus int, args string, variables ...string) string {
	e.t.Helper()
	cmd := e.command(testrig.Binary(e.t), strings.Fields(args)...)
	cmd.Dir, cmd.Env = e.dir+"/laptop/app", append(cmd.Env, variables...)
	output, _ := cmd.CombinedOutput()
	require.Equal(e.t, wantStatus, cmd.ProcessState.ExitCode(), "%s", output)
	return regexp.MustCompile(` +`).ReplaceAllString(string(output), " ")
}

func (e *engine) entries() string { return testrig.ReadFile(e.t, e.dir+"/config/environments.toml") }

// editor has a sandboxed machine "far", with the given keys.
func (e *engine) editor(keys string) *editortest.Editor {
	plan := farEntry("workdir = '/app'\n%s\n", keys)
	plan.Config, plan.Files, plan.Env = "sandbox_mode = 'workspace-write'\napproval_policy = 'never'", stage.Files{"file.txt": "near\n"}, []string{"PATH=" + e.path}
	return editortest.Start(e.t, plan)
}
