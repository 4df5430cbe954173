// Package patchtest holds the cases that every way of applying a patch must pass.
//
// A case whose basis is "codex" expects what Codex 0.177.3 does. The others were
// written by a model, from the rule that untouched bytes stay and a failed
// patch changes nothing.
package patchtest

import (
	"cmp"
	_ "embed"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

//go:embed cases.json
var casesJSON []byte

// A Case is a folder, a patch, and the folder afterwards.
type Case struct {
	Name       string            `json:"name"`
	Files      map[string][]byte `json:"files"`
	Modes      map[string]string `json:"modes"`
	Symlinks   map[string]string `json:"symlinks"`
	Patch      string            `json:"patch"`
	OK         bool              `json:"ok"`
	After      map[string][]byte `json:"after"`
	AfterModes map[string]string `json:"after_modes"`
}

// Cases returns all of them.
func Cases(tb testing.TB) (cases []Case) {
	require.NoError(tb, json.Unmarshal(casesJSON, &cases))
	require.NotEmpty(tb, cases)
	return cases
}

// Run makes each case a subtest, in which apply applies a patch in a folder.
func Run(t *testing.T, apply func(t *testing.T, dir, patch string) error) {
	for _, c := range Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			dir := c.build(t)
			err := apply(t, dir, c.Patch)
			require.Equal(t, c.OK, err == nil, "error: %v", err)

			tree := testrig.Tree(t, dir)
			maps.DeleteFunc(tree, func(name, what string) bool { return what == testrig.EmptyFolder && c.hadFolder(name) })
			require.Equal(t, c.want(), tree)
		})
	}
}

func (c Case) build(t *testing.T) string {
	dir := testrig.Dir(t, nil)
	for name, data := range c.Files {
		testrig.WriteFile(t, filepath.Join(dir, name), string(data))
		if c.Modes[name] != "" {
			mode, err := strconv.ParseUint(c.Modes[name], 8, 32)
			require.NoError(t, err)
			require.NoError(t, os.Chmod(filepath.Join(dir, name), fs.FileMode(mode)))
		}
	}
	for name, target := range c.Symlinks {
		testrig.Symlink(t, target, filepath.Join(dir, name))
	}
	return dir
}

func (c Case) hadFolder(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(c.Files)), func(file string) bool { return strings.HasPrefix(file, name+"/") })
}

func (c Case) want() map[string]string {
	tree := map[string]string{}
	for name, data := range c.After {
		tree[name] = fmt.Sprintf("%s %s", cmp.Or(c.AfterModes[name], c.Modes[name], "644"), data)
	}
	for name, target := range c.Symlinks {
		tree[name] = "-> " + target
	}
	return tree
}
