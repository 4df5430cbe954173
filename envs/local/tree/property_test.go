package tree

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
)

// A vandal makes random changes among a few names, so that they often meet. Many fail, which is fine.
type vandal struct {
	*rand.Rand
	dir string
}

func (v vandal) path() string {
	parts := []string{v.dir}
	for range 1 + v.IntN(3) {
		parts = append(parts, []string{"a", "b", "c d", "é"}[v.IntN(4)])
	}
	return filepath.Join(parts...)
}

func (v vandal) data() []byte {
	data := make([]byte, []int{0, 8, 8, 8, 3000, 400_000}[v.IntN(6)])
	for i := range min(len(data), 2000) {
		data[i] = byte(v.Uint32())
	}
	return data
}

func (v vandal) act() {
	path, other := v.path(), v.path()
	info, err := os.Lstat(path)
	regular := err == nil && info.Mode().IsRegular()
	switch action := v.IntN(12); {
	case action < 4:
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.WriteFile(path, v.data(), 0o644)
	case action == 4:
		_ = os.RemoveAll(path)
	case action < 7:
		_ = os.Rename(path, other)
	case action == 7:
		_ = os.Symlink(filepath.Base(other), path)
	case action == 8 && err == nil && info.IsDir():
		_ = os.Chmod(path, []os.FileMode{0o700, 0o755, 0o777 | os.ModeSticky}[v.IntN(3)])
	case action == 8 && regular:
		_ = os.Chmod(path, []os.FileMode{0o600, 0o755, 0o644, 0o755 | os.ModeSetuid}[v.IntN(4)])
	case action == 9 && regular && info.Size() > 0: // keeps the size and the mtime
		data, _ := os.ReadFile(path)
		data[0]++
		_ = os.WriteFile(path, data, 0)
		_ = os.Chtimes(path, info.ModTime(), info.ModTime())
	case action == 10:
		_ = os.Rename(path, v.dir+"/swap")
		_ = os.Rename(other, path)
		_ = os.Rename(v.dir+"/swap", other)
	case action == 11:
		_ = os.RemoveAll(path)
		_ = os.Mkdir(path, 0o755)
	}
}

func (v vandal) acts(most int) {
	for range v.IntN(most + 1) {
		v.act()
	}
}

// replay takes files through a checkpoint, checking that each starts from what is there and has the data of its Sum.
func (r *rig) replay(files map[machine.Path]file, checkpoint machine.Checkpoint) map[machine.Path]file {
	files = maps.Clone(files)
	fileOf := func(v *machine.Version) file {
		if v == nil {
			return file{}
		}
		content := &machine.Content{Data: r.data(v), Link: strings.HasPrefix(string(v.Sum), "link-")}
		require.Equal(r, v.Sum, content.Sum())
		return file{v.Sum, v.Mode}
	}
	folders := map[machine.Path]file{}
	maps.DeleteFunc(files, func(path machine.Path, f file) bool {
		if f.Mode.IsDir() {
			folders[path] = f
		}
		return f.Mode.IsDir()
	})
	for _, change := range checkpoint.Layout {
		require.Equal(r, folders[change.Path].Mode, change.Before, change.Path)
		if folders[change.Path] = (file{Mode: change.After}); change.After == 0 {
			delete(folders, change.Path)
		}
	}
	for _, change := range checkpoint.Changes {
		require.Equal(r, files[change.Path], fileOf(change.Before), change.Path)
		require.NotEqual(r, fileOf(change.Before), fileOf(change.After), change.Path)
		if files[change.Path] = fileOf(change.After); change.After == nil {
			delete(files, change.Path)
		}
	}
	maps.Copy(files, folders)
	return files
}

func TestCheckpointsHoldEveryByteAndModeOfRandomChanges(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				v := vandal{rand.New(rand.NewPCG(seed, 0)), string(r.dir)}
				for range 40 {
					v.act()
				}
				r.sh("git init -q;" + commit)
				repository := r.snapshot(r.dir + "/.git")
				for range 40 {
					v.acts(4) // the user
					before := r.snapshot(r.dir)
					c := r.begin()
					v.acts(6)
					if v.IntN(3) == 0 { // a scan in the middle of the command
						_, err := r.index.Gaps(t.Context(), []machine.Path{r.dir}, nil, r.profile)
						require.NoError(t, err)
						v.acts(6)
					}
					checkpoint, after := c.Checkpoint(), r.snapshot(r.dir)
					require.Empty(t, checkpoint.Gaps)
					require.Equal(t, after, r.replay(before, checkpoint))

					for i, change := range checkpoint.Changes {
						checkpoint.Changes[i].Before, checkpoint.Changes[i].After = change.After, change.Before
					}
					for i, change := range checkpoint.Layout {
						checkpoint.Layout[i].Before, checkpoint.Layout[i].After = change.After, change.Before
					}
					require.Equal(t, before, r.replay(after, checkpoint))
				}
				require.Equal(t, repository, r.snapshot(r.dir+"/.git"))
			})
		})
	}
}
