package patch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
)

func TestReplacement(t *testing.T) {
	tests := []struct {
		file          string
		edit          Replacement
		want, failure string
	}{
		{file: "total = 12\n", edit: Replacement{Old: "12", New: "13"}, want: "total = 13\n"},
		{file: "\ufeffa\r\nb\nc", edit: Replacement{Old: "a\nb", New: "A\nn\nb"}, want: "\ufeffA\r\nn\r\nb\nc"},
		{file: "a\r\nb\r\n", edit: Replacement{Old: "a\r\nb", New: "c\r\nd"}, want: "c\r\nd\r\n"},
		{file: "caf\xe9 x\n", edit: Replacement{Old: "x", New: "y"}, want: "caf\xe9 y\n"},
		{file: "a\nb\n", edit: Replacement{Old: "b\n", New: "b"}, want: "a\nb"},
		{file: "a\r\nb", edit: Replacement{Old: "b", New: "b\n"}, want: "a\r\nb\r\n"},
		{file: "a\nb", edit: Replacement{Old: "b"}, want: "a\n"},
		{file: "a\n", edit: Replacement{Old: "a\n"}, want: ""},
		{file: "x\ny x\n", edit: Replacement{Old: "x", New: "z", All: true}, want: "z\ny z\n"},
		{file: "", edit: Replacement{New: "seed\n"}, want: "seed\n"},
		{file: "x\ny\nx\n", edit: Replacement{Old: "x"}, failure: "first at line 1 and last at line 3"},
		{file: "aaa", edit: Replacement{Old: "aa"}, failure: "more than once"},
		{file: "\tgo()\n", edit: Replacement{Old: "    go()"}, failure: "nearest lines are:\n     1\t\tgo()"},
		{file: "x\n", edit: Replacement{New: "y"}, failure: "it exists already"},
		{file: "a\\b \x95\\\n", edit: Replacement{Old: `\`, New: "/", All: true}, failure: "may be half of a character"}, // 表 in Shift JIS
		{file: "caf\xe9: x\n", edit: Replacement{Old: ": x", New: ": y"}, want: "caf\xe9: y\n"},
		{file: "caf\xe9 x\n", edit: Replacement{Old: "x", New: "é"}, failure: "would mix two encodings"},
	}
	for _, test := range tests {
		got, err := test.edit.apply([]byte(test.file))
		if test.failure != "" {
			assert.ErrorContains(t, err, test.failure)
		} else if assert.NoError(t, err, "%q", test.file) {
			assert.Equal(t, test.want, string(got))
		}
	}
}

func TestReplacingNothingCreatesAFile(t *testing.T) {
	missing := []machine.File{{Path: "/f", Resolved: "/f", Kind: machine.Missing}}
	set, err := Replacement{Path: "f", New: "text"}.Plan("/", missing)
	require.NoError(t, err)
	assert.Equal(t, Set{{NewPath: "/f", After: &machine.Content{Data: []byte("text")}}}, set)

	_, err = Replacement{Path: "f", Old: "x"}.Plan("/", missing)
	assert.EqualError(t, err, "f: there is no such file")
}
