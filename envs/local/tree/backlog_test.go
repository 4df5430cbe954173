package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACheckpointKeepsWhatMattersMost(t *testing.T) {
	rest := ".? " + tooMuch.at("").Reason
	for script, want := range map[string][]string{
		"rm z; echo 5 >y":                  {"y: 3 > 5", "z: 4 > -"},
		"touch a b c d; rm z; echo 5 >y":   {"y: 3 > 5", "z: 4 > -", rest},
		"touch a b c d; rm z":              {"a: - > ", "z: 4 > -", rest},
		"echo 5 >w; rm y z":                {"y: 3 > -", "z: 4 > -", rest},
		"mv x a; mv y b; mv z c":           {"x: 2 > -", "y: 3 > -", rest},
		"echo 123456789 >a; echo 5 >b":     {"b: - > 5", rest},
		"mv large a; echo 5 >b; echo 6 >w": {rest},
	} {
		t.Run(script, func(t *testing.T) {
			r := newRig(t, false)
			r.index.maxChanges, r.index.maxChangedBytes = 2, 8
			r.sh("echo 1 >w; echo 2 >x; echo 3 >y; echo 4 >z; echo 12345678 >large")
			assert.Equal(t, want, r.run(script))
			assert.Equal(t, []string{"next: - > 7"}, r.run("echo 7 >next"))
		})
	}
}

func TestARootThatOverflowsStillReportsWhatItLost(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		r.index.maxEntries = 5
		r.sh("mkdir sub; echo 1 >y; echo 2 >sub/z")
		assert.Equal(t, []string{"sub/z: 2 > -", "y: 1 > 3", ".? it holds more than a million files"},
			r.run("touch a b c d e f; echo 3 >y; rm sub/z"))
	})
}
