package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

const (
	storedKey = "k4Vt9Qx2Lm7Rb5Zn"
	// inFile keeps a test away from the user's keyring.
	inFile = "credential_store = 'file'\n"
)

func TestLoginInATerminalServesEveryClient(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{NoModel: true, Config: "# mine\n" + inFile + askNever})
	assert.Contains(t, finish(t, program(t, set, "run", "go")).stderr, "agent-sidecar login")

	set.Model.Play(scripted.Say("OK"))
	user := sitAt(t, program(t, set, "login"))
	user.see("anthropic")
	for _, step := range [][2]string{{"a server of your own", "mine"}, {"Its address", set.Model.URL}, {"API key for http://127.0.0.1:", " " + storedKey}, {"Model (", "2"}} {
		user.see(step[0])
		user.press(step[1] + "\r")
	}
	user.see("New threads use the model scripted-mini, from the provider mine")
	screen, status := user.leave()
	assert.Equal(t, 0, status)
	config := testrig.ReadFile(t, set.Home+"/config.toml")
	assert.Contains(t, config, "# mine\n")
	assert.NotContains(t, screen+config, storedKey)
	info, err := os.Stat(set.Home + "/credentials.json")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	ed := editortest.Join(t, set, nil)
	ed.Turn("go", editortest.Exec("", "env >env.txt; cat "+set.Home+"/credentials.json"), scripted.Say("done"))
	request := ed.LastRequest()
	assert.Equal(t, "Bearer "+storedKey, request.Header.Get("Authorization"))
	assert.Contains(t, request.LastResult(), `"token": "[secret:`)
	assert.NotContains(t, string(request.Body)+ed.Read("env.txt")+ed.Stderr(), storedKey)
	assert.Contains(t, finish(t, program(t, set, "doctor")).stdout, "scripted-mini at mine")
	assert.Contains(t, finish(t, program(t, set, "login", "--status")).stdout, "mine: stored, for http://127.0.0.1:")

	assert.Equal(t, 0, finish(t, program(t, set, "logout")).status)
	ed.Turn("go", scripted.Say("done"))
	assert.Empty(t, ed.LastRequest().Header.Get("Authorization"))
}

func TestAKeyIsStoredOnlyIfItWorksAndGoesOnlyToItsAddress(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{NoModel: true, Config: inFile})
	run := func(stdin string, variables []string, args ...string) finished {
		cmd := program(t, set, args...)
		cmd.Stdin, cmd.Env = strings.NewReader(stdin), append(cmd.Env, variables...)
		return finish(t, cmd)
	}
	here := []string{"OPENAI_BASE_URL=" + set.Model.URL}
	assert.Contains(t, run("", here, "login").stderr, "no terminal")
	assert.Contains(t, run("", here, "login", "openai").stderr, "no key was given")

	set.Model.Play(scripted.Reply{Status: http.StatusUnauthorized, Message: storedKey + " is wrong"})
	refused := run(storedKey, here, "login", "openai")
	assert.Contains(t, refused.stderr, "nothing was stored: OpenAI: HTTP 401")
	assert.NotContains(t, refused.stderr, storedKey)
	assert.NoFileExists(t, set.Home+"/credentials.json")
	assert.Equal(t, inFile, testrig.ReadFile(t, set.Home+"/config.toml"))

	set.Model.Otherwise(scripted.Say("OK"))
	require.Equal(t, 0, run("\ufeff"+storedKey+"\r\n", here, "login", "openai").status)
	require.Equal(t, 0, run("", here, "run", "go").status)
	assert.Equal(t, "Bearer "+storedKey, lastRequest(t, set).Header.Get("Authorization"))
	require.Equal(t, 0, run("", append(here, "OPENAI_API_KEY=from-the-variable"), "run", "go").status)
	assert.Equal(t, "Bearer from-the-variable", lastRequest(t, set).Header.Get("Authorization"))

	other := editortest.SetStage(t, stage.Plan{}).Model
	assert.Contains(t, run("", []string{"OPENAI_BASE_URL=" + other.URL}, "run", "go").stderr, "agent-sidecar login openai")
	assert.Zero(t, other.Connections())

	// Azure has no address of its own, so that is kept too.
	require.Equal(t, 0, run(storedKey, nil, "login", "azure", "--base-url", set.Model.URL, "-m", "deployed").status)
	require.Equal(t, 0, run("", nil, "run", "go").status)
	assert.Equal(t, "deployed", lastRequest(t, set).Model)

	testrig.WriteFile(t, set.Home+"/credentials.json", "{")
	despite := run("", []string{"AZURE_OPENAI_API_KEY=from-the-variable"}, "run", "go")
	assert.Equal(t, 0, despite.status)
	assert.Contains(t, despite.stderr, "credentials.json is damaged")
}

func TestAnEditorStoresAndForgetsAKeyInTheSamePlace(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{NoModel: true, Config: inFile})
	setup := thread.ModelSetup{Provider: "mine", Model: "m", BaseURL: ed.Model.URL, EnvKey: "MINE_API_KEY"}
	editortest.Call(ed, wire.ModelSave, wire.ModelSaveParams{ModelSetup: setup, Key: storedKey})
	ed.Turn("go", scripted.Say("done"))
	assert.Equal(t, "Bearer "+storedKey, ed.LastRequest().Header.Get("Authorization"))
	assert.Contains(t, finish(t, program(t, ed.Stage, "login", "--status")).stdout, "mine: stored")

	editortest.Call(ed, wire.ModelSave, wire.ModelSaveParams{ModelSetup: thread.ModelSetup{Provider: "mine"}, Key: "only-a-new-key"})
	ed.Turn("go", scripted.Say("done"))
	assert.Equal(t, "Bearer only-a-new-key", ed.LastRequest().Header.Get("Authorization"))

	editortest.Call(ed, wire.ModelForgetKeys, wire.ForgetKeysParams{})
	_, err := editortest.Try(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: editortest.Text("go")})
	assert.ErrorContains(t, err, "needs its key")
}
