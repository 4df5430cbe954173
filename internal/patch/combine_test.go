package patch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestCombine(t *testing.T) {
	for _, test := range []struct{ base, ours, theirs, want string }{
		{"a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"},
		{"x = f(1)\n", "x = f(1) # é\n", "y = f(1)\n", "y = f(1) # é\n"},
		{"a\nb\nc\n", "a\nB\nc\n", "a\nB\nc\nd\n", "a\nB\nc\nd\n"},
		{"a\nb\nc\n", "a\nb!\nc\n", "a\nc\n", "a\n<<<<<<< us\nb!\n=======\n>>>>>>> them\nc\n"},
		{"a\r\nb", "a\r\nbe", "A\r\nB", "<<<<<<< us\r\na\r\nbe\r\n=======\r\nA\r\nB\r\n>>>>>>> them\r\n"},
	} {
		got, clean, err := Combine([]byte(test.base), []byte(test.ours), []byte(test.theirs), "us", "them")
		require.NoError(t, err)
		assert.Equal(t, test.want, string(got))
		assert.Equal(t, !strings.Contains(test.want, "<<<"), clean)
	}
}

func TestCombineDropsNothingThatEitherSideAdded(t *testing.T) {
	text := func(own string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a\n", "b\n", "c ", "\n", own})), func(parts []string) string { return strings.Join(parts, "") })
	}
	rapid.Check(t, func(r *rapid.T) {
		base, ours, theirs := text("d ").Draw(r, "base"), text("OUR ").Draw(r, "ours"), text("THEIR ").Draw(r, "theirs")
		got, _, err := Combine([]byte(base), []byte(ours), []byte(theirs), "us", "them")
		require.NoError(r, err)
		require.Equal(r, strings.Count(ours, "OUR"), strings.Count(string(got), "OUR"))
		require.Equal(r, strings.Count(theirs, "THEIR"), strings.Count(string(got), "THEIR"))
	})
}
