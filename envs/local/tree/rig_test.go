package tree

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

type rig struct {
	testing.TB
	index   *Index
	dir     machine.Path
	state   string
	turn    string
	profile sandbox.Profile
	hidden  machine.Hidden
	named   []machine.Path
}

func newRig(t testing.TB, walk bool) *rig {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	r := &rig{TB: t, dir: sandbox.FollowLinks(machine.Path(t.TempDir())), state: t.TempDir(), profile: sandbox.Unconfined()}
	r.index = r.newIndex(walk)
	return r
}

func (r *rig) newIndex(walk bool) *Index {
	x := New(r.state)
	x.walkOnly = walk
	r.Cleanup(x.Close)
	return x
}

func bothWays(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("events", func(t *testing.T) { test(t, newRig(t, false)) })
	t.Run("walk", func(t *testing.T) { test(t, newRig(t, true)) })
}

const commit = " git add -A; git commit -qm. --allow-empty; git repack -adq; "

func (r *rig) sh(script string) string {
	r.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = string(r.dir)
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	output, err := cmd.CombinedOutput()
	require.NoError(r, err, "%s", output)
	return string(output)
}

// age waits until the times of files tell what has been done so far from what comes next.
func (r *rig) age() {
	start := time.Now()
	require.Eventually(r, func() bool { return time.Since(start) > clockTick }, time.Minute, clockTick/5)
}

func (r *rig) begin() *Command {
	c, err := r.index.Begin(r.Context(), machine.Watch{Owner: "a", Turn: r.turn, Roots: []machine.Path{r.dir}, Hidden: r.hidden, Named: r.named}, r.profile)
	require.NoError(r, err)
	return c
}

// run describes what a watched script changes.
func (r *rig) run(script string) []string {
	r.Helper()
	c := r.begin()
	r.sh(script)
	return r.describe(c.Checkpoint())
}

func (r *rig) data(v *machine.Version) []byte {
	if int64(len(v.Data)) == v.Size {
		return v.Data
	}
	data, err := r.index.Versions(r.Context(), "a", []machine.Sum{v.Sum})
	require.NoError(r, err)
	return data[0]
}

func (r *rig) describe(checkpoint machine.Checkpoint) (lines []string) {
	text := func(v *machine.Version) string {
		if v == nil {
			return "-"
		}
		return strings.TrimSuffix(string(r.data(v)), "\n")
	}
	for _, change := range checkpoint.Changes {
		line := change.Path.RelativeTo(r.dir) + ": " + text(change.Before) + " > " + text(change.After)
		if change.Contested {
			line += " (contested)"
		}
		lines = append(lines, line)
	}
	for _, change := range checkpoint.Layout {
		if change.From != "" {
			lines = append(lines, change.From.RelativeTo(r.dir)+" -> "+change.Path.RelativeTo(r.dir))
		}
	}
	for _, gap := range checkpoint.Gaps {
		lines = append(lines, gap.Path.RelativeTo(r.dir)+"? "+gap.Reason)
	}
	return lines
}

type file struct {
	Sum  machine.Sum
	Mode fs.FileMode
}

// snapshot reads all below dir, less those in a .git below it.
func (r *rig) snapshot(dir machine.Path) map[machine.Path]file {
	files := map[machine.Path]file{}
	require.NoError(r, filepath.Walk(string(dir), func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
		case info.Name() == ".git" && path != string(dir):
			if info.IsDir() {
				return filepath.SkipDir
			}
		case info.IsDir():
			if path != string(dir) {
				files[machine.Path(path)] = file{Mode: info.Mode()}
			}
		case info.Mode().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			files[machine.Path(path)] = file{(&machine.Content{Data: data}).Sum(), info.Mode()}
		default:
			var target string
			target, err = os.Readlink(path)
			files[machine.Path(path)] = file{Sum: (&machine.Content{Data: []byte(target), Link: true}).Sum()}
		}
		return err
	}))
	return files
}
