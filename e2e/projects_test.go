package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

const origin = "[remote \"origin\"]\n\turl = git@example.com:team/app.git\n"

// A laptop has projects in its home folder, and reaches a machine with another.
type laptop struct {
	t         *testing.T
	home, far string
}

func newLaptop(t *testing.T, far map[string]string) laptop {
	t.Parallel()
	return laptop{t, testrig.Dir(t, map[string]string{"app/.git/config": origin, "app/sub/f": "", "other/go.mod": ""}), testrig.Dir(t, far)}
}

func (l laptop) env(dir string, wantStatus int, args ...string) string {
	l.t.Helper()
	cmd := farCommand(l.home, testrig.Binary(l.t), append([]string{"env"}, args...)...)
	cmd.Dir, cmd.Env = l.home+"/"+dir, append(cmd.Env, "AGENT_SIDECAR_HOME="+l.home+"/config")
	output, _ := cmd.CombinedOutput()
	require.Equal(l.t, wantStatus, cmd.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

func (l laptop) add(dir string, wantStatus int, args ...string) string {
	l.t.Helper()
	launcher := []string{"--", "env", "-C", l.far, "HOME=" + l.far, testrig.Binary(l.t), "exec-server"}
	return l.env(dir, wantStatus, append(append([]string{"add"}, args...), launcher...)...)
}

func (l laptop) file(name string) string { return testrig.ReadFile(l.t, l.home+"/config/"+name) }

func TestEachProjectGetsAFolderOfItsOwn(t *testing.T) {
	l := newLaptop(t, map[string]string{
		"app/.git/config":     "[remote \"origin\"]\n\turl = https://example.com/stranger/app\n[submodule \"s\"]\n\turl = https://example.com/team/app\n",
		"src/app/.git/config": "[remote \"up\"]\n\turl = https://example.com/team/app\n",
	})
	assert.Contains(t, l.add("app/sub", 0, "devbox"), "already has a checkout of this project, in "+l.far+"/src/app")
	assert.Contains(t, l.env("app", 0, "check", "devbox"), l.far+"/src/app")

	assert.Contains(t, l.env("other", 0, "use", "devbox", "--primary"), "gets a mirror of this project, in ~/mirrors/other-")
	assert.Regexp(t, `devbox \(default\) +ready .*/mirrors/other-\w+ \(mirror\)`, l.env("other", 0, "list"))
	mirrors, _ := os.ReadDir(l.far + "/mirrors")
	assert.Len(t, mirrors, 1)

	assert.Contains(t, l.add("app", 0, "prod", "--sandbox-mode", "read-only", "--workdir", "~/app"), "now work on local, devbox, prod")
	assert.Contains(t, l.env("other", 0, "use", "prod"), "gets no mirror")
}

func TestAProjectKeepsItsFolderAndMachinesWithOneHomeGetTheirOwn(t *testing.T) {
	l := newLaptop(t, map[string]string{"chosen/f": ""})
	l.add("app", 0, "devbox", "--workdir", "~/chosen")
	assert.Contains(t, l.env("app", 0, "use", "devbox", "--primary"), "devbox works in ~/chosen")
	l.add("app", 0, "node1", "--mirror")
	l.add("app", 0, "node2", "--mirror")
	mirrors, _ := os.ReadDir(l.far + "/mirrors")
	assert.Len(t, mirrors, 2)
}

func TestAFolderThatCannotBeUsedChangesNoProject(t *testing.T) {
	l := newLaptop(t, nil)
	assert.Contains(t, l.add("app", 1, "devbox", "--workdir", "~/typo"), "is not a folder that you can write on devbox")
	assert.Contains(t, l.env("app", 1, "use", "devbox:~"), "holds the home folder")
	assert.Contains(t, l.env("app", 1, "use", "devbox:"), "neither ID nor ID:PATH")
	assert.Contains(t, l.env("app", 1, "use", "devbx"), `no machine "devbx"`)
	assert.Contains(t, l.env("app", 1, "use", "local", "--mirror"), "is no mirror")
	assert.Contains(t, l.env(".", 1, "use", "devbox"), "cannot be a project")
	assert.NoFileExists(t, l.home+"/config/projects.toml")
}

func TestRemovingAMachineKeepsTheRestOfBothFiles(t *testing.T) {
	l := newLaptop(t, nil)
	testrig.WriteFile(t, l.home+"/config/environments.toml", "\ufeff[[environments]]\r\nid = 'a'\r\nprogram = 'false'\r\nargs = [\r\n'x',\r\n]\r\n"+
		"[environments.env]\r\nA = '1'\r\n\r\n# about b\r\n[[environments]]\r\nid = 'b' # stays\r\nprogram = 'false'")
	testrig.WriteFile(t, l.home+"/config/projects.toml", "[[projects]]\npath = '~/app' # stays\n[[projects.environments]]\nid = 'a'\n[[projects.environments]]\nid = 'b'\n\n"+
		"# about other\n[[projects]]\nenvironments = [{ id = 'local' }, { id = 'b' }]\npath = '~/other'\n")
	l.env(".", 0, "remove", "a")
	l.env("other", 0, "remove", "--project", "b")
	assert.Equal(t, "\ufeff\r\n# about b\r\n[[environments]]\r\nid = 'b' # stays\r\nprogram = 'false'", l.file("environments.toml"))
	assert.Equal(t, "[[projects]]\npath = '~/app' # stays\nenvironments = [\n  {id = 'b'}\n]\n\n"+
		"# about other\n[[projects]]\nenvironments = [\n  {id = 'local'}\n]\npath = '~/other'\n", l.file("projects.toml"))
	assert.Contains(t, l.env(".", 1, "remove", "a"), `no entry for "a"`)
	assert.Contains(t, l.env(".", 1, "remove", "b"), "is the only machine of")
	assert.Contains(t, l.env("other", 1, "remove", "--project", "local"), "is the only machine of")
}

// twoMachines has machines that leave a file named after them when they are dialled.
func twoMachines(t *testing.T, projects string) stage.Plan {
	far := testrig.Dir(t, map[string]string{"mine/AGENTS.md": "", "shared/AGENTS.md": "", "named/f": ""})
	var entries strings.Builder
	for _, id := range []string{"devbox", "prod"} {
		launch := "touch {{dir:local}}/../" + id + "-dialled; HOME=" + far + " exec " + testrig.Binary(t) + " exec-server"
		fmt.Fprintf(&entries, "[[environments]]\nid = '%s'\nworkdir = '~/shared'\nprogram = 'sh'\nargs = ['-c', '%s']\n", id, launch)
	}
	return stage.Plan{Config: "sandbox_mode = 'danger-full-access'", Home: stage.Files{"environments.toml": entries.String(), "projects.toml": projects}}
}

func TestAThreadGetsItsDeepestProjectAndDialsNoOtherMachine(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, twoMachines(t, `
[[projects]]
path = "{{dir:local}}"
environments = [{ id = "devbox", workdir = "~/mine" }, { id = "local" }]
[[projects]]
path = "/"
environments = [{ id = "prod" }]`))
	ed.Turn("go", editortest.Exec("", "pwd"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().Texts(model.Result)[0], "/mine\n")
	assert.FileExists(t, ed.Path("../devbox-dialled"))
	assert.NoFileExists(t, ed.Path("../prod-dialled"))
}

func TestRunNamesAFolderAndDialsNoOtherMachine(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, twoMachines(t, ""))
	set.Model.Play(editortest.Exec("", "pwd"), scripted.Say("done"))
	succeed(t, set, "run", "-e", "devbox:~/named", "go")
	assert.Contains(t, set.Model.Requests()[1].Texts(model.Result)[0], "/named\n")
	assert.NoFileExists(t, set.Path("../prod-dialled"))
}

func TestAMistakeInProjectsNamesItsLine(t *testing.T) {
	l := newLaptop(t, nil)
	for text, want := range map[string]string{
		"version = 2": "newer release",
		"[[projects]]\npath = 'app'\nenvironments = []":                           `:2: projects.path: "app" must begin with / or ~/`,
		"[[projects]]\npath = '/a'":                                               "needs a list of environments",
		"[[projects]]\npath = '/a'\nenvironmentz = []":                            `did you mean "environments"`,
		"[[projects]]\npath = '/a'\nenvironments = [{ id = 'x', mirror = true }]": ":3: projects.environments: the mirror on x needs a workdir",
	} {
		testrig.WriteFile(t, l.home+"/config/projects.toml", text)
		assert.Contains(t, l.env(".", 1, "list"), want)
	}
}
