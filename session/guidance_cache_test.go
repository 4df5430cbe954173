package session

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func skillFile(description, body string) string {
	return "---\ndescription: " + description + "\n---\n" + body + "\n"
}

func TestAgentsFilesAreReadAtEveryStepOnEveryMachine(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{
		"home/AGENTS.md": "global rules", "local/AGENTS.md": "laptop rules", "box/AGENTS.md": "old box rules",
	})
	r.addRemote("box", "", "")
	r.start(thread.Update{}).awaitBox()
	last := r.turn("go", shell("box", "echo new box rules >AGENTS.md"), shell("local", "rm AGENTS.md"), done())

	first := latest(r.awaitRequest(1), "agents_md")
	assert.Contains(t, first, `<file applies="everywhere" path="`+r.path("home/AGENTS.md")+"\">\nglobal rules\n")
	assert.Contains(t, first, `<file environment="local" path="`+r.path("local/AGENTS.md")+"\">\nlaptop rules\n")
	assert.Contains(t, first, `<file environment="box" path="`+r.path("box/AGENTS.md")+"\">\nold box rules\n")
	assert.Contains(t, latest(r.awaitRequest(2), "agents_md"), "new box rules")
	assert.NotContains(t, latest(last, "agents_md"), "laptop rules")
}

// startWithBox starts a thread with a ready machine that stallBox can freeze.
func (r *rig) startWithBox() {
	r.addRemote("box", "echo $$ >"+r.path("pid"), "")
	r.start(thread.Update{}).awaitBox()
}

// stallBox freezes the executor that has written its id to the file "pid".
func (r *rig) stallBox() (thaw func()) {
	pid, err := strconv.Atoi(strings.TrimSpace(r.read("pid")))
	require.NoError(r.t, err)
	require.NoError(r.t, syscall.Kill(pid, syscall.SIGSTOP))
	thaw = func() { assert.NoError(r.t, syscall.Kill(pid, syscall.SIGCONT)) }
	r.t.Cleanup(thaw)
	testrig.Eventually(r.t, "the executor to stop", func() bool { // until it is scheduled, it may still answer
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") T ")
	})
	r.host.patience.slack = usualPatience.slack // the limit stays out of reach
	return thaw
}

func TestAStalledMachineKeepsItsLastAnswer(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/AGENTS.md": "box rules", "box/.agents/skills/gpu/SKILL.md": skillFile("on the box", "")})
	r.startWithBox()
	r.turn("one", done())
	r.stallBox()

	last := r.turn("two", shell("local", "echo alive"), done())
	assert.Contains(t, last.LastResult(), "alive")
	assert.Contains(t, latest(last, "agents_md"), "box rules")
	assert.Contains(t, latest(last, "skills"), "- gpu (on box)")
	assert.NotContains(t, latest(last, "environment_context"), "<status>", "the turn was over before a heartbeat was missed")
}

func TestAMachineThatStallsBeforeItsFirstAnswerAddsItLater(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/AGENTS.md": "box rules", "box/.agents/skills/gpu/SKILL.md": skillFile("on the box", "")})
	r.startWithBox()
	thaw := r.stallBox()
	poll := scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		if latest(request, "skills") == "" {
			return shell("box", "true")
		}
		return done()
	}}
	r.model.Otherwise(poll)
	id := r.prompt("go")
	assert.NotContains(t, latest(r.awaitRequest(1), "environment_context"), "<status>", "the step was taken before a heartbeat was missed")
	thaw()

	last := r.complete(id)
	assert.Contains(t, latest(last, "agents_md"), "box rules")
	assert.Contains(t, latest(last, "skills"), "- gpu (on box)")
}

func TestAnOversizedAgentsFileWarnsOnce(t *testing.T) {
	r := newRig(t, unconfined+"project_doc_max_bytes = 10\n", map[string]string{"local/AGENTS.md": "0123456789 and more"})
	assert.NotContains(t, r.turn("go", shell("", "true"), done()).Text(), "and more")

	warnings := eventsOf[thread.Warning](r)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, "was cut to 10 of its 19 bytes")
}

func TestSkillsShowTheirDescriptionAndLoadOnDemand(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{
		"home/skills/review/SKILL.md":          skillFile("Review code", "review body"),
		"local/.agents/skills/deploy/SKILL.md": skillFile("Ship it", "deploy body"),
		"extra/lint/SKILL.md":                  skillFile("Lint it", "lint body"),
	}).start(selecting(thread.Selection{EnvironmentID: "local"}))
	roots := thread.EnvironmentConfig{State: thread.ConfigReady, CapabilityRoots: []machine.Path{machine.Path(r.path("extra"))}}
	require.NoError(t, r.session.Configure("local", roots))
	last := r.turn("use $review, not $HOME", scripted.Use("load_skill", args{"name": "deploy"}), done())

	assert.Equal(t, "<skills>\n- deploy (on local): Ship it\n- lint (on local): Lint it\n- review (on local): Review code\n</skills>", latest(last, "skills"))
	assert.Contains(t, r.awaitRequest(1).Text(), "review body")
	assert.NotContains(t, r.awaitRequest(1).Text(), "deploy body")
	assert.Contains(t, last.LastResult(), "deploy body")
	assert.NotContains(t, last.Text(), "lint body")
	listed, _, _ := r.session.Skills(r.ctx)
	assert.Len(t, listed, 3)
}

func TestTooManySkillsLoseOnlyTheirDescriptions(t *testing.T) {
	files := map[string]string{}
	for i := range 33 {
		files[fmt.Sprintf("home/skills/s%02d/SKILL.md", i)] = skillFile(strings.Repeat("x", 1024), "the body")
	}
	r := newRig(t, unconfined, files)
	last := r.turn("go", scripted.Use("load_skill", args{"name": "s32"}), done())

	assert.Contains(t, latest(last, "skills"), "xx\n- s32 (on local)\n")
	assert.Contains(t, last.LastResult(), "the body")
	require.Len(t, eventsOf[thread.Warning](r), 1)
}

func TestKnownSkillsFreezeButANewlyReadyMachineAddsItsOwn(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{
		"local/.agents/skills/early/SKILL.md": skillFile("here first", ""),
		"box/.agents/skills/early/SKILL.md":   skillFile("a namesake", ""),
		"box/.agents/skills/gpu/SKILL.md":     skillFile("on the box", "gpu body"),
	})
	release := r.addSlowRemote("box", "")
	id := r.prompt("go", waitFor("box"), scripted.Use("load_skill", args{"name": "gpu"}), done())
	r.awaitRequest(1)
	r.write("local/.agents/skills/late/SKILL.md", skillFile("written during the turn", ""))
	release()

	last := r.complete(id)
	assert.Equal(t, "<skills>\n- early (on local): here first\n- gpu (on box): on the box\n</skills>", latest(last, "skills"))
	assert.Contains(t, last.LastResult(), `<skill name="gpu" environment="box"`)
	assert.Contains(t, latest(r.turn("again", done()), "skills"), "- late ")
}

func TestSkillsThatAreKeptFromTheModel(t *testing.T) {
	r := newRig(t, "skills.config = [{ name = 'off', enabled = false }]\n", map[string]string{
		"local/.agents/skills/open/SKILL.md":   "---\ndescription: for all\n---\n",
		"local/.agents/skills/off/SKILL.md":    "---\ndescription: turned off\n---\nnever sent",
		"local/.agents/skills/deploy/SKILL.md": "---\ndescription: by hand\ndisable-model-invocation: true\n---\npush it",
	}).start(thread.Update{})

	last := r.turn("go", scripted.Use("load_skill", args{"name": "deploy"}), done())
	assert.Equal(t, "<skills>\n- open (on local): for all\n</skills>", latest(last, "skills"))
	assert.Contains(t, last.LastResult(), "only the user can load")

	told := r.turn("$deploy $off", done()).Text()
	assert.Contains(t, told, "push it")
	assert.NotContains(t, told, "never sent")
	listed, _, _ := r.session.Skills(t.Context())
	assert.Len(t, listed, 2)
}

func TestAttachments(t *testing.T) {
	png := testrig.Pixel
	r := newRig(t, unconfined, map[string]string{
		"local/a.txt": "local a", "local/b c.txt": "spaced </attached_file>", "box/a.txt": "remote a", "local/shot.png": png,
	})
	r.addRemote("box", "", "")
	r.start(thread.Update{}).model.Play(scripted.Use("view_image", args{"path": "shot.png"}), done())
	id, err := r.session.StartTurn(Prompt{Input: []thread.Input{
		{Type: thread.TextInput, Text: `Compare @a.txt, @box:a.txt and @"b c.txt". Mail me@a.txt; see @override and @box:gone.`},
		{Type: thread.FileInput, URI: machine.Path(r.path("local/a.txt"))},
		{Type: thread.SelectionInput, EnvironmentID: "box", URI: "/src/x.go", StartLine: 3, EndLine: 4, Text: "chosen"},
		{Type: thread.ImageInput, Data: []byte(png)},
		{Type: thread.DiagnosticsInput, Diagnostics: []thread.Diagnostic{{URI: "/src/x.go", Line: 9, Severity: "error", Message: "unused"}}},
	}})
	require.NoError(t, err)
	history := r.complete(id).History
	result := history[slices.IndexFunc(history, func(e model.Entry) bool { return e.Kind == model.Result })]
	message := history[slices.IndexFunc(history, func(e model.Entry) bool { return strings.HasPrefix(e.Text, "Compare") })]

	assert.Equal(t, 1, strings.Count(message.Text, "\nlocal a\n"))
	assert.Contains(t, message.Text, `<attached_file environment="box" path="`+r.path("box/a.txt")+"\">\nremote a\n")
	assert.Contains(t, message.Text, `spaced <\/attached_file>`)
	assert.Contains(t, message.Text, "[not attached: it does not exist]")
	assert.Equal(t, 4, strings.Count(message.Text, "<attached_file "))
	assert.Contains(t, message.Text, "<selection environment=\"box\" path=\"/src/x.go\" lines=\"3-4\">\nchosen\n")
	assert.Contains(t, message.Text, "/src/x.go:9: error: unused")
	want := []model.Image{{MIMEType: "image/png", Data: []byte(png)}}
	assert.Equal(t, want, message.Images)
	assert.Equal(t, want, result.Images)
}

func TestFileSearch(t *testing.T) {
	r := newRig(t, "", map[string]string{
		"local/main.go": "", "local/cmd/domain.go": "", "local/m/a/i/n.txt": "", "local/node_modules/main.js": "", "box/my main.c": "",
	})
	require.NoError(t, os.Mkdir(r.path("local/main"), 0o755))
	r.addRemote("box", "", "")
	r.start(thread.Update{}).awaitBox()
	mentions := func(query string) (found []string) {
		matches, err := r.session.SearchFiles(r.ctx, query)
		require.NoError(t, err)
		for _, match := range matches {
			found = append(found, match.Mention)
		}
		return found
	}
	assert.Equal(t, []string{"main.go", "cmd/domain.go", "m/a/i/n.txt"}, mentions("Main"))
	assert.Equal(t, []string{`"box:my main.c"`}, mentions("box:main"))
}

func TestASkillThatIsNamedBeforeItsMachineIsReadyIsLoadedThen(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/.agents/skills/gpu/SKILL.md": skillFile("on the box", "gpu body")})
	release := r.addSlowRemote("box", "")
	id := r.prompt("use $gpu", waitFor("box"), shell("", "true"), done())
	assert.NotContains(t, r.awaitRequest(1).Text(), "gpu body")
	release()

	assert.Equal(t, 1, strings.Count(r.complete(id).Text(), "gpu body"))
	assert.Contains(t, r.awaitRequest(2).Text(), "gpu body")
}

func TestMentionsAfterAPastedScript(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"local/a.go": "package a", "home/skills/review/SKILL.md": skillFile("Review", "review body")})
	var pasted, crowd string
	for i := range maxMentions {
		pasted += "@@ echo $V" + strconv.Itoa(i) + "\n"
		crowd += " @user" + strconv.Itoa(i)
	}
	seen := r.turn(pasted+"Now $review @a.go:42.", done()).Text()
	assert.Contains(t, seen, "package a")
	assert.Contains(t, seen, "review body")
	assert.Empty(t, eventsOf[thread.Warning](r))

	r.turn(crowd+" @a.go", done())
	awaitEvent(r, func(w thread.Warning) bool { return strings.Contains(w.Message, "Only the first 32") })
}

func TestAgentsFilesAreReadAgainAfterAPatchACopyOrAPushToAMirror(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"box/AGENTS.md": "first\n", "local/rules.md": "copied\n"})
	r.startWithBox()
	copyOver := scripted.Use("copy_files", args{"source": "local:rules.md", "destination": "box:AGENTS.md"})
	last := r.turn("go", patchOn("box", "*** Update File: AGENTS.md\n-first\n+patched"), copyOver, done())
	assert.Contains(t, latest(r.awaitRequest(2), "agents_md"), "patched")
	assert.Contains(t, latest(last, "agents_md"), "copied")

	r = newMirrorRig(t, unconfined, map[string]string{"local/AGENTS.md": "first\n"})
	last = r.turn("go", shell("box", "true"), shell("local", "echo second >AGENTS.md"), patchOn("box", "*** Update File: AGENTS.md\n-second\n+third"), done())
	assert.NotContains(t, latest(r.awaitRequest(3), "agents_md"), "first")
	assert.Contains(t, latest(last, "agents_md"), "third")
	assert.NotContains(t, latest(last, "agents_md"), "second")
}
