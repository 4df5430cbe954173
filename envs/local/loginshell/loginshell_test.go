package loginshell

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/pty"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func need(t *testing.T, name string) string {
	program, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("there is no %s; `make test-ssh` installs it", name)
	}
	return program
}

func shellWith(t *testing.T, name string, files map[string]string) (Shell, *pty.Supervisor) {
	home := testrig.Dir(t, files)
	processes := &pty.Supervisor{}
	t.Cleanup(func() { _ = processes.Close() })
	variables := map[string]string{"HOME": home, "PATH": "/usr/bin:/bin", "TMUX_TMPDIR": home}
	return Shell{Program: need(t, name), Variables: variables, Timeout: time.Minute}, processes
}

func bashrc(text string) map[string]string {
	return map[string]string{".profile": ". ~/.bashrc", ".bashrc": "case $- in *i*) ;; *) return;; esac\n" + text + "\n"}
}

func TestStartUpFilesAsPeopleHaveThem(t *testing.T) {
	const setPath = "\nexport PATH=/managed:$PATH\n"
	with := func(files map[string]string, name, text string) map[string]string {
		files[name] = text
		return files
	}
	const fish = "status is-interactive; and set -gx PATH /managed $PATH"
	for name, c := range map[string]struct {
		shell, other string
		files        map[string]string
	}{
		"bash":         {"bash", "sh", bashrc(setPath)},
		"sh":           {"sh", "sh", map[string]string{".profile": setPath}},
		"zsh":          {"zsh", "sh", map[string]string{".zprofile": "export A=/managed", ".zshrc": "export PATH=$A:$PATH"}},
		"fish":         {"fish", "sh", map[string]string{".config/fish/config.fish": fish}},
		"tcsh":         {"tcsh", "sh", map[string]string{".cshrc": "if (! $?prompt) exit\nset savehist = 99\nsetenv PATH /managed:$PATH\n"}},
		"tcsh's login": {"tcsh", "sh", map[string]string{".login": "setenv PATH /managed:$PATH\n"}},
		"prints":       {"bash", "sh", bashrc(`printf 'PATH=/wrong\0no line end'; echo warning >&2; trap 'echo bye' EXIT` + setPath)},
		"prompts":      {"bash", "sh", bashrc(`read -p 'Update? [Y/n]' -n1 answer; case $answer in y|Y) exit;; esac; read line; read </dev/tty; cat` + setPath)},
		"starts tmux":  {"bash", "tmux", bashrc(`[ -z "$TMUX" ] && exec tmux` + setPath)},
		"becomes zsh":  {"bash", "zsh", with(bashrc("read answer; exec zsh"), ".zshrc", setPath)},
		"becomes fish": {"bash", "fish", with(bashrc("export PATH=/managed:$PATH; exec fish"), ".config/fish/config.fish", "")},
		"becomes bash": {"tcsh", "bash", with(bashrc(setPath), ".cshrc", "if ($?prompt) exec bash\n")},
	} {
		t.Run(name, func(t *testing.T) {
			need(t, c.other)
			shell, processes := shellWith(t, c.shell, c.files)
			found, err := shell.Read(processes)
			require.NoError(t, err)
			assert.True(t, strings.HasPrefix(found["PATH"], "/managed:"), found["PATH"])
			histories, _ := filepath.Glob(found["HOME"] + "/.*history")
			for _, history := range histories {
				assert.NotContains(t, testrig.ReadFile(t, history), "FENCE")
			}
			for name := range disguise {
				assert.NotContains(t, found, name)
			}
		})
	}
}

// Dash sets _ to the last argument of the command before, which is the fence.
func TestAVariableThatHoldsTheFenceDoesNotEndTheList(t *testing.T) {
	shell, processes := shellWith(t, "sh", map[string]string{".profile": "for i in $(seq 100); do export V$i=set; done"})
	shell.Variables["_"] = "/usr/bin/agent-sidecar" // as bash passes it on
	found, err := shell.Read(processes)
	require.NoError(t, err)
	for i := range 100 {
		require.Equal(t, "set", found["V"+strconv.Itoa(i+1)], i+1)
	}
}

func TestAFailureSaysWhatHappened(t *testing.T) {
	for text, want := range map[string]string{"exit": "ended the shell", "exec true": "replaced it", "yes": "printed over 4 MiB"} {
		shell, processes := shellWith(t, "bash", bashrc(text))
		_, err := shell.Read(processes)
		assert.ErrorContains(t, err, want)
	}
}

func TestNothingIsLeftRunning(t *testing.T) {
	for rest, want := range map[string]string{"": "", "wait": "did not finish in 2s"} {
		shell, processes := shellWith(t, "bash", bashrc("sleep 1000 & echo $$ $! >~/pids\n"+rest))
		if want != "" {
			shell.Timeout = 2 * time.Second
		}
		if _, err := shell.Read(processes); want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
		for word := range strings.FieldsSeq(testrig.ReadFile(t, shell.Variables["HOME"]+"/pids")) {
			pid, err := strconv.Atoi(word)
			require.NoError(t, err)
			testrig.AwaitDeath(t, pid)
		}
	}
}

func TestWhatTheShellMayChange(t *testing.T) {
	shell, processes := shellWith(t, "bash", bashrc("export TMPDIR=/scratch SSH_AUTH_SOCK=/dead LINES_='a\nb=c'; unset GONE"))
	shell.Variables["GONE"], shell.Variables["KEPT"], shell.Variables["SSH_AUTH_SOCK"] = "1", "1", "/forwarded"
	found, err := shell.Read(processes)
	require.NoError(t, err)
	assert.Subset(t, found, map[string]string{"LINES_": "a\nb=c", "KEPT": "1", "SSH_AUTH_SOCK": "/forwarded"})
	assert.NotContains(t, found, "GONE")
	assert.NotContains(t, found, "TMPDIR")
}

func TestTheShellRunsNothingFromTheWorkspace(t *testing.T) {
	work := testrig.Dir(t, map[string]string{"venv/bin/planted": "#!/bin/sh\ntouch ~/ran"})
	require.NoError(t, os.Chmod(work+"/venv/bin/planted", 0o755))
	shell, processes := shellWith(t, "bash", map[string]string{".bash_profile": `PATH=/managed:$GIVEN; planted; "$VENV/bin/planted"`})
	shell.Variables["PATH"], shell.Variables["GIVEN"], shell.Variables["VENV"] = work+"/venv/bin:/bin", work+"/venv/bin:/bin", work+"/venv"
	shell.Writable = []machine.Path{machine.Path(work)}

	found, err := shell.Read(processes)
	require.NoError(t, err)
	assert.NoFileExists(t, shell.Variables["HOME"]+"/ran")
	assert.Subset(t, found, map[string]string{"PATH": work + "/venv/bin:/managed:/bin", "VENV": work + "/venv"})
}
