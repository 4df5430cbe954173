package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/version"
)

func TestGeneratedTypesAreCurrent(t *testing.T) {
	want, err := generate(moduleRoot)
	require.NoError(t, err)
	got, err := os.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, want, string(got), "the extension's types are stale; run: go generate ./editors/vscode/protogen")
}

func TestTypesFollowTheirJSONForm(t *testing.T) {
	got, err := generate(module(t, `
		type Colour string
		const (
			Green Colour = "green"
			Blue  Colour = "blue"
		)
		type Base struct{}
		type Sample struct {
			Base
			Colours []Colour       'json:"colours"'
			Data    []byte         'json:"data,omitzero"'
			Limit   *int           'json:"limit"'
			Counts  map[string]int 'json:"counts,omitempty"'
			Hidden  chan int       'json:"-"'
			private chan int
		}
		const Paint Request[Sample, Base] = "agent/paint"`))
	require.NoError(t, err)
	assert.Contains(t, got, `"agent/paint": { params: Sample; result: Base };`)
	assert.Contains(t, got, `export type Colour = "green" | "blue";`)
	assert.Contains(t, got, `export interface Sample extends Base {
  colours: Colour[];
  data?: string;
  limit: number | null;
  counts?: Record<string, number>;
}`)
}

func TestUnknownShapesAreRefused(t *testing.T) {
	for field, cause := range map[string]string{
		`C chan int 'json:"c"'`:      "chan int",
		`D time.Duration 'json:"d"'`: `package "time"`,
		`Untagged string`:            "Untagged",
	} {
		_, err := generate(module(t, "import \"time\"\ntype Sample struct {"+field+"}"))
		assert.ErrorContains(t, err, cause)
	}
}

// module returns a module whose package wire has the given source, with ' for `.
func module(t *testing.T, wire string) string {
	root := t.TempDir()
	testrig.WriteFile(t, filepath.Join(root, "internal/wire/wire.go"), "package wire\n"+strings.ReplaceAll(wire, "'", "`"))
	testrig.WriteFile(t, filepath.Join(root, "internal/thread/thread.go"), "package thread\ntype Error struct{}")
	return root
}

func TestPackageHasTheBinarysVersion(t *testing.T) {
	assert.Contains(t, testrig.ReadFile(t, "../package.json"), `"version": "`+version.Version+`"`)
}
