//go:build caseless

package mirror

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestCaselessMirrorKeepsOneOfTwoNames(t *testing.T) {
	files := map[string]string{"README": "upper", "readme": "lower", "Dir/a": "a", "dir/b": "b", "old": "renamed"}
	p := newPair(t, testrig.Dir(t, files), testrig.CaselessDir(t))
	require.NoError(t, p.push(0))
	require.NoError(t, os.Rename(p.here+"/old", p.here+"/OLD"))
	testrig.WriteFile(t, p.here+"/README", "changed")
	before := testrig.Tree(t, p.here)
	require.NoError(t, p.push(0))
	require.NoError(t, p.pull(1))

	assert.Equal(t, map[string]string{"/README": "changed", "/Dir/a": "a", "/OLD": "renamed"}, contents(p.there))
	assert.Equal(t, before, testrig.Tree(t, p.here))
	assert.Contains(t, strings.Join(p.news, "\n"), `"dir/b", "readme" did not reach`)
}

func TestCaselessSourceTakesOneOfTwoNames(t *testing.T) {
	p := newPair(t, testrig.CaselessDir(t), testrig.Dir(t, nil))
	testrig.WriteFile(t, p.here+"/README", "upper")
	require.NoError(t, p.push(0))
	for name, text := range map[string]string{"/readme": "lower", "/NEW": "first", "/new": "second"} {
		testrig.WriteFile(t, p.there+name, text)
	}
	require.NoError(t, p.pull(0))
	require.NoError(t, p.push(1))

	assert.Equal(t, map[string]string{"/README": "upper", "/NEW": "first"}, contents(p.here))
	assert.Equal(t, map[string]string{"/README": "upper", "/readme": "lower", "/NEW": "first", "/new": "second"}, contents(p.there))
	assert.Contains(t, strings.Join(p.news, "\n"), `"new", "readme" stays on box`)
}
