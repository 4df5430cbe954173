package discover_test

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// A reloader is a Pool whose machines are real executors.
type reloader struct {
	*testing.T
	*discover.Pool
	dir string
}

func newReloader(t *testing.T) reloader {
	dir := testrig.Dir(t, nil)
	r := reloader{t, discover.NewPool(dir, nil), dir}
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	return r
}

// entry describes a machine whose executor writes its pid to the file named route.
func (r reloader) entry(id, route string) string {
	script := fmt.Sprintf("echo $$ >%s/%s; exec %s exec-server", r.dir, route, testrig.Binary(r))
	return fmt.Sprintf("[[environments]]\nid = %q\nprogram = 'sh'\nargs = ['-c', %q]\n", id, script)
}

func (r reloader) load(text string) *envs.Manager {
	testrig.WriteFile(r, r.dir+"/"+discover.Name, text)
	manager, err := r.Load(nil)
	require.NoError(r, err)
	return manager
}

// reach returns a machine that has just answered.
func (r reloader) reach(manager *envs.Manager, id string) envs.Environment {
	env, known := manager.Environment(id)
	require.True(r, known)
	_, err := env.Ping(testrig.Context(r))
	require.NoError(r, err)
	return env
}

func (r reloader) executor(route string) int {
	pid, err := strconv.Atoi(strings.TrimSpace(testrig.ReadFile(r, r.dir+"/"+route)))
	require.NoError(r, err)
	return pid
}

func TestAReloadKeepsTheConnectionsWhoseRouteIsTheSame(t *testing.T) {
	r := newReloader(t)
	text := r.entry("b", "old") + r.entry("a", "a")
	first := r.load(text)
	assert.Same(t, first, r.load("# a comment\n"+text))

	testrig.WriteFile(t, r.dir+"/"+discover.Name, "[[")
	_, err := r.Load(nil)
	require.Error(t, err)
	assert.Same(t, first, r.load(text))

	second := r.load(r.entry("b", "new") + r.entry("a", "a") + "workdir = '/srv'\nsandbox_mode = 'read-only'")
	assert.Same(t, r.reach(first, "local"), r.reach(second, "local"))
	assert.Same(t, r.reach(first, "a"), r.reach(second, "a"))
	assert.NotSame(t, r.reach(first, "b"), r.reach(second, "b"))
	assert.Equal(t, machine.Path("/srv"), second.Configured("a").Cwd)
	assert.Empty(t, first.Configured("a").Cwd)

	executor := r.executor("a")
	third := r.load(r.entry("a", "a") + "workdir = '~/src'")
	r.CloseUnused()
	testrig.AwaitDeath(t, r.executor("old"), r.executor("new"))
	info, err := r.reach(third, "a").Info(t.Context())
	require.NoError(t, err)
	assert.Equal(t, info.Home.Resolve("src"), info.Cwd)
	assert.Equal(t, executor, r.executor("a"))
}

func TestARemovedMachineStaysWhileItIsUsedOrRunsACommand(t *testing.T) {
	r, ctx := newReloader(t), testrig.Context(t)
	held := r.load(r.entry("busy", "busy") + r.entry("idle", "idle"))
	r.load("")
	r.CloseUnused(held)
	r.reach(held, "idle")
	cat, err := r.reach(held, "busy").Start(ctx, machine.Command{Argv: []string{"/bin/cat"}, Cwd: "/", PipeStdin: true}, sandbox.Unconfined())
	require.NoError(t, err)

	r.CloseUnused()
	testrig.AwaitDeath(t, r.executor("idle"))
	require.NoError(t, cat.Write(ctx, []byte("still here")))
	require.NoError(t, cat.CloseStdin(ctx))
	var output []byte
	var exit *machine.Exit
	for err == nil {
		var event machine.Event
		event, err = cat.Next(ctx)
		if output = append(output, event.Data...); event.Exit != nil {
			exit = event.Exit
		}
	}
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, "still here", string(output))
	assert.Equal(t, &machine.Exit{}, exit)
	testrig.AwaitDeath(t, r.executor("busy"))

	r.reach(r.load(r.entry("busy", "busy")), "busy")
}

func TestCloseDoesNotWaitForTheCommandOfARemovedMachine(t *testing.T) {
	r := newReloader(t)
	box := r.reach(r.load(r.entry("box", "box")), "box")
	_, err := box.Start(t.Context(), machine.Command{Argv: []string{"/bin/cat"}, Cwd: "/", PipeStdin: true}, sandbox.Unconfined())
	require.NoError(t, err)
	r.load("")
	r.CloseUnused()

	require.NoError(t, r.Close())
	testrig.AwaitDeath(t, r.executor("box"))
	_, err = r.Load(nil)
	assert.ErrorContains(t, err, "closed")
}
