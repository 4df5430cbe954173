package tree

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/sandbox"
)

// doubts returns the names of the changes in doubt.
func (r *rig) doubts(c *Command) (names []string) {
	for _, change := range c.Checkpoint().Changes {
		if change.Doubt != "" {
			names = append(names, change.Path.RelativeTo(r.dir))
		}
	}
	return names
}

func TestWhatMayBeALastCopyIsInDoubt(t *testing.T) {
	const setUp = `printf '*.db\ndata/\n' >.gitignore; truncate -s 2M a.db; truncate -s 17M big; echo n >notes; echo k >key
		mkdir -p data/deep; echo p >data/x; echo p >data/deep/y; touch -t 200001010000 data`
	for script, want := range map[string][]string{
		"gzip a.db":                              {"a.db.gz"},
		"gzip big; rm notes":                     {"big.gz"},
		"gzip <big >notes; : >big":               {"notes"},
		"cp -r data stuff; rm -r data":           {"stuff/deep/y", "stuff/x"},
		"mv data/x notes":                        {"notes"},
		"gzip <data/x >x.gz; rm data/x":          {"x.gz"},
		"cp key copy; rm key":                    {"copy"},
		"rm big; mv notes renamed":               nil,
		"rm big; chmod +x notes":                 nil,
		"echo >>a.db; touch data/new; echo >new": nil,
	} {
		t.Run(script, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				r.profile = sandbox.Profile{DenyRead: []string{sandbox.QuoteGlob(r.dir) + "/key"}}
				r.sh(setUp)
				c := r.begin()
				r.sh(script)
				assert.Equal(t, want, r.doubts(c))
			})
		})
	}
}

func TestAFileMovedOverAnotherFromDeepInAnIgnoredFolderIsInDoubt(t *testing.T) {
	r := newRig(t, false)
	r.sh("echo data >.gitignore; mkdir -p data/deep; echo p >data/deep/y; echo n >notes")
	born, known := birthTime(unix.AT_FDCWD, string(r.dir+"/notes"))
	if !known {
		t.Skip("this disk keeps no times of birth")
	}
	assert.Eventually(t, func() bool { return time.Since(born) > 2*clockTick }, time.Minute, clockTick)
	c := r.begin()
	r.sh("mv data/deep/y notes")
	assert.Equal(t, []string{"notes"}, r.doubts(c))
}

func TestWhatCameFromWhereTheIndexDoesNotLookIsInDoubt(t *testing.T) {
	for script, test := range map[string]struct{ named, want []string }{
		"mv data/deep/y.gz .; gunzip y.gz":            {[]string{"data/deep/y.gz"}, []string{"y"}},
		"mv data/deep/*.gz .; gunzip y.gz; : >data/n": {[]string{"data/deep/*.gz"}, []string{"y"}},
		"cp ~/z z; rm ~/z":                            {[]string{"~/z"}, []string{"z"}},
		"mv data/deep src; gunzip src/y.gz":           {nil, []string{"src/y"}},
		"mv data e; gunzip <e/deep/y.gz >y; rm e/*/*": {nil, []string{"y"}},
		"echo >~/z; echo >new":                        {named: []string{"~/z"}},
		"rm ~/z; echo >new":                           {named: []string{"~/*.log"}},
		"mv d e; mkdir d; echo >new; rm e/a":          {named: []string{"d", "e/a"}},
	} {
		t.Run(script, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				r.sh("echo /data >.gitignore; mkdir -p d data/deep; echo a >d/a; echo p | gzip >data/deep/y.gz; echo p >~/z")
				if _, known := birthTime(unix.AT_FDCWD, string(r.dir+"/d")); !known && test.named == nil {
					t.Skip("this disk keeps no times of birth")
				}
				r.age()
				for _, name := range test.named {
					r.named = append(r.named, r.dir.Resolve(strings.Replace(name, "~", os.Getenv("HOME"), 1)))
				}
				c := r.begin()
				r.sh(script)
				assert.Equal(t, test.want, r.doubts(c))
			})
		})
	}
}

func TestASaveOverACommandsChangeKeepsTheEarlierVersion(t *testing.T) {
	for name, test := range map[string]struct {
		command     string
		scanBetween bool
	}{
		"overwritten":     {command: "echo theirs >a"},
		"replaced":        {command: "echo theirs >b; mv b a"},
		"removed":         {command: "rm a"},
		"saved as it was": {command: "echo saved >a", scanBetween: true},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				r.sh("echo precious >a")
				c := r.begin()
				if r.sh(test.command); test.scanBetween {
					r.index.Disown(t.Context(), r.dir+"/other", nil)
					scanned := time.Now()
					assert.Eventually(t, func() bool { return time.Since(scanned) > clockTick }, time.Minute, clockTick)
				}
				r.sh("echo saved >a")
				r.index.Disown(t.Context(), r.dir+"/a", []byte("saved\n"))
				checkpoint := c.Checkpoint()
				require.Equal(t, []string{"a: precious > saved"}, r.describe(checkpoint))
				assert.Equal(t, doubtSave, checkpoint.Changes[0].Doubt)
			})
		})
	}
}
