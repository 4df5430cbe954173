package tree

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/sandbox"
)

var benchFiles = flag.Int("files", 30_000, "how many files the benchmarks' checkout has")

func benchName(i int) string {
	return fmt.Sprintf("area%d/package%d/source_file_%d.go", i/1000, i/20, i)
}

// newCheckout makes a clean, packed checkout with 20 files of about 2 KB in each folder.
func newCheckout(b *testing.B) *rig {
	r, random := newRig(b, false), rand.New(rand.NewPCG(1, 1))
	for i := range *benchFiles {
		var text []byte
		for range 20 + random.IntN(80) {
			text = fmt.Appendf(text, "\tvalue%d := compute(%d, state)\n", random.IntN(1000), random.IntN(100_000))
		}
		path := string(r.dir.Resolve(benchName(i)))
		require.NoError(b, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(b, os.WriteFile(path, text, 0o600))
	}
	r.sh("git init -q; git config gc.auto 0; git config pack.window 0; git config core.bigFileThreshold 1;" + commit)
	return r
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkCheckout sets the index beside a shadow repository, which git add -A and git write-tree keep up.
func BenchmarkCheckout(b *testing.B) {
	r := newCheckout(b)
	shadow := filepath.Join(b.TempDir(), "shadow")
	snapshot := "export GIT_DIR=" + shadow + " GIT_WORK_TREE=.; git add -A; git write-tree"
	edits := 0
	edit := func(b *testing.B) {
		edits++
		require.NoError(b, os.WriteFile(string(r.dir.Resolve(benchName(0))), []byte(strconv.Itoa(edits)), 0))
	}

	b.Run("first command/index", func(b *testing.B) {
		for b.Loop() {
			r.index.Close()
			r.index = r.newIndex(false)
			r.begin().Checkpoint()
		}
		b.ReportMetric(float64(r.index.store.size+r.index.roots[r.dir].journal.size), "stored-B")
		held := heapInUse()
		r.index.Close()
		b.ReportMetric((held-heapInUse())/1e6, "heap-MB")
	})
	b.Run("first command/shadow", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			require.NoError(b, os.RemoveAll(shadow))
			b.StartTimer()
			r.sh("git init -q --bare " + shadow + ";" + snapshot)
		}
		kilobytes, _ := strconv.Atoi(strings.Fields(r.sh("du -sk " + shadow))[0])
		b.ReportMetric(float64(kilobytes)*1024, "stored-B")
	})
	b.Run("step/shadow", func(b *testing.B) {
		r.sh("git init -q --bare " + shadow + ";" + snapshot)
		for b.Loop() {
			edit(b)
			r.sh(snapshot)
		}
	})
	for _, way := range []string{"walk", "events"} {
		b.Run("step/"+way, func(b *testing.B) {
			r.index = r.newIndex(way == "walk")
			r.begin().End()
			for b.Loop() {
				c := r.begin()
				edit(b)
				require.Len(b, c.Checkpoint().Changes, 1)
			}
		})
	}
	hiding := sandbox.Profile{DenyRead: []string{string(r.dir) + "/**/.env"}}
	for way, profile := range map[string]sandbox.Profile{"walk": hiding, "index": hiding.Using(r.index)} {
		b.Run("deny_read/"+way, func(b *testing.B) {
			r.begin().End()
			for b.Loop() {
				_, err := profile.Layout(nil)
				require.NoError(b, err)
			}
		})
	}
	for _, query := range []string{"s", "file_29999", "a2p5sf9"} {
		b.Run("find/"+query, func(b *testing.B) {
			r.begin().End()
			for b.Loop() {
				found, err := r.index.Find(b.Context(), r.dir, query, 50, r.profile)
				require.NoError(b, err)
				require.NotEmpty(b, found)
			}
		})
	}
}

// BenchmarkFirstCommandWithoutGit copies every file, as is also done for loose objects.
func BenchmarkFirstCommandWithoutGit(b *testing.B) {
	r := newCheckout(b)
	r.sh("rm -rf .git")
	for b.Loop() {
		r.index.Close()
		r.index = r.newIndex(false)
		r.begin().Checkpoint()
	}
	b.ReportMetric(float64(r.index.store.size), "stored-B")
}
