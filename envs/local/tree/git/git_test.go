package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/gitindex"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestIgnoresWhatGitDoes(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "git init -q; mkdir -p a/b/c b/a/b 'x y' '{a,b}' '#c' lib.egg; touch c a/c b/b")
	names := []string{"a", "a/b", "a/b/c", "a/c", "b", "b/a", "b/a/b", "b/b", "c", "x y", "{a,b}", "#c", "lib.egg"}
	for _, text := range []string{
		"b", "b/", "/b", "a/b", "a/*", "a/**", "**/b", "a/**/c", "*\n!*/", "*\n!a", "b  ", "\ufeffb\r\nc\r\n",
		"x y", "{a,b}", "#c", `\#c`, "*.egg/", "[ab]", "[!a]", "?", "/*/b/", "a**", "**", "[", "/",
	} {
		require.NoError(t, os.WriteFile(dir+"/.gitignore", []byte(text), 0o600))
		rules := []*Rules{ReadRules(dir)}
		var ours strings.Builder
		for _, name := range names {
			for path := dir + "/" + name; path != dir; path = filepath.Dir(path) {
				if info, _ := os.Stat(path); Ignores(rules, path, info.IsDir()) {
					ours.WriteString(name + "\n")
					break
				}
			}
		}
		assert.Equal(t, sh(t, dir, "git check-ignore '"+strings.Join(names, "' '")+"' || true"), ours.String(), "%q", text)
	}
}

func TestTracksInEveryKindOfIndex(t *testing.T) {
	for _, kind := range [][2]string{
		{"", "true"},
		{"--object-format=sha256", "true"},
		{"", "git update-index --skip-worktree dir/a"},
		{"", "git update-index --index-version 4"},
		{"", "git update-index --split-index"},
	} {
		dir := t.TempDir()
		sh(t, dir, "git init -q "+kind[0]+"; mkdir dir; touch dir/a dir/ab dir.txt z; git add .; "+kind[1])
		repo := Open(dir)
		for name, want := range map[string]bool{"dir": true, "dir/a": true, "dir/ab": true, "z": true, "di": false, "new": false} {
			assert.Equal(t, want, repo.Tracks(dir+"/"+name), "%s after %s", name, kind)
		}
		assert.False(t, repo.Update())
		sh(t, dir, "touch new; git add new")
		assert.True(t, repo.Update())
		assert.True(t, repo.Tracks(dir+"/new"))

		index := readFile(dir + "/.git/index")
		for size := range index {
			assert.LessOrEqual(t, len(gitindex.AppendNames(nil, index[:size], repo.idSize)), 5)
		}
	}
}
