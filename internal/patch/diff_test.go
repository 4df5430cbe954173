package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestHunksLeadFromOneVersionToTheOther(t *testing.T) {
	version := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "c\r\n", "\n", "d", "e\n", "\xff"}), 0, 300), func(parts []string) string {
		return strings.Join(parts, "")
	})
	rapid.Check(t, func(r *rapid.T) {
		before, after := version.Draw(r, "before"), version.Draw(r, "after")
		d := Compare([]byte(before), []byte(after))
		require.Equal(r, after, string(d.Apply(func(int) bool { return true })))
		require.Equal(r, before, string(d.Apply(func(int) bool { return false })))
	})
}

func TestManyChangesStayApart(t *testing.T) {
	var before, after strings.Builder
	for i := range 200 {
		fmt.Fprintf(&before, "func f%d() {\n\tstep()\n\told()\n}\n", i)
		fmt.Fprintf(&after, "func f%d() {\n\tstep()\n\tnew()\n}\n", i)
	}
	hunks := Compare([]byte(before.String()), []byte(after.String())).Hunks
	require.Len(t, hunks, 200)
	assert.Equal(t, Hunk{798, 799, 798, 799}, hunks[199])
}

func TestUnified(t *testing.T) {
	d := Compare([]byte("a\r\nb\r\nc\r\ncaf\xe9"), []byte("A\r\nb\r\nc\r\n"))
	assert.Equal(t, "@@ -1,3 +1,3 @@\n-a\n+A\n b\n c\n", d.Unified(0))
	assert.Equal(t, "@@ -2,3 +2,2 @@\n b\n c\n-caf\ufffd\n\\ No newline at end of file\n", d.Unified(1))
	assert.Equal(t, "@@ -0,0 +1,1 @@\n+a\n", Compare(nil, []byte("a\n")).Unified(0))
}

func TestMerge(t *testing.T) {
	tests := []struct {
		ours, theirs, want string
		clean              bool
	}{
		{"A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n", true},
		{"A\nb\nc\n", "a\nB\nc\n", "A\nB\nc\n", true},
		{"a\nB\nc\n", "a\nn\nb\nc\n", "a\nn\nB\nc\n", true},
		{"A\nb\nC\n", "A\nb\nc\nd\n", "A\nb\nC\nd\n", true},
		{"a\nb\nc", "a\nb\nc\nd\n", "a\nb\nc\nd\n", true},
		{"a\nX\nc\n", "a\nY\nc\nd\n", "a\nX\nc\nd\n", false},
		{"a\nx\nb\nc\n", "a\ny\nb\nc\n", "a\nx\nb\nc\n", false},
		{"c\n", "a\nn\nb\nc\n", "c\n", false},
	}
	for _, test := range tests {
		merged, clean := Merge([]byte("a\nb\nc\n"), []byte(test.ours), []byte(test.theirs))
		assert.Equal(t, test.want, string(merged))
		assert.Equal(t, test.clean, clean, "%q and %q", test.ours, test.theirs)
	}
}
