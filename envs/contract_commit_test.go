package envs_test

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestContractAnEditNeverWritesThroughAHardLink(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		store, dir := testrig.Dir(t, map[string]string{"a": "old\n", "b": "old\n"}), scratch(t, nil)
		require.NoError(t, os.Chmod(store+"/a", 0o755))
		for _, name := range []string{"/a", "/b"} {
			require.NoError(t, os.Link(store+name, string(dir)+name))
		}
		before := testrig.Tree(t, store)

		require.NoError(t, applyPatch(testrig.Context(t), env, dir,
			"*** Begin Patch\n*** Update File: a\n-old\n+new\n*** Update File: b\n*** Move to: c\n-old\n+new\n*** End Patch"))

		assert.Equal(t, before, testrig.Tree(t, store))
		assert.Equal(t, map[string]string{"a": "755 new\n", "c": "644 new\n"}, testrig.Tree(t, string(dir)))
	})
}

// The rival is a file system of its own, as that of another sidecar would be.
func TestContractRivalEditsAreNeverLost(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{"f": "top\n"})
		var made atomic.Int32
		var writers sync.WaitGroup
		for _, env := range []envs.Environment{env, local.New()} {
			writers.Go(func() {
				for range 40 {
					err := applyPatch(testrig.Context(t), env, dir, "*** Begin Patch\n*** Update File: f\n+line\n*** End Patch")
					if err == nil {
						made.Add(1)
					} else if !errors.Is(err, machine.ErrConflict) {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		assert.Positive(t, made.Load())
		assert.Equal(t, "top\n"+strings.Repeat("line\n", int(made.Load())), testrig.ReadFile(t, string(dir)+"/f"))
	})
}

func TestContractNamesThatDifferInCaseCanBeTwoFiles(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		dir := scratch(t, map[string]string{"a": "same\n", "A": "same\n"})
		before := testrig.Tree(t, string(dir))
		if len(before) == 1 {
			t.Skip("this disk ignores case")
		}
		ctx := testrig.Context(t)
		require.ErrorContains(t, applyPatch(ctx, env, dir, "*** Begin Patch\n*** Update File: a\n*** Move to: A\n*** End Patch"), "exists already")
		move := []machine.Change{{Path: dir + "/a", Before: text("same\n").Sum()}, {Path: dir + "/A", After: text("same\n"), From: dir + "/a"}}
		require.ErrorIs(t, env.Files().Commit(ctx, move, sandbox.Unconfined()), machine.ErrConflict)
		assert.Equal(t, before, testrig.Tree(t, string(dir)))
	})
}
