package patch

import (
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func littleEndian(text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune(byteOrderMark + text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return data
}

func bigEndian(text string) []byte {
	data := littleEndian(text)
	for i := 0; i < len(data); i += 2 {
		data[i], data[i+1] = data[i+1], data[i]
	}
	return data
}

func TestEditsKeepUTF16(t *testing.T) {
	for _, saved := range []func(string) []byte{littleEndian, bigEndian} {
		// U+0A0A has the byte of a line feed in it.
		before, after := saved("é\r\n\u0a0a😀\nlast"), saved("top\r\né\r\n\u0a0a😀\n终")
		patched, err := update(string(before), "+top\n é\n@@\n-last\n+终\n")
		require.NoError(t, err)
		assert.Equal(t, string(after), patched)

		replaced, err := Replacement{Old: "😀", New: "ü"}.apply(before)
		require.NoError(t, err)
		assert.Equal(t, saved("é\r\n\u0a0aü\nlast"), replaced)
		assert.Equal(t, saved("new\r\n"), inStyleOf(before, []byte("new\n")))
		assert.Equal(t, saved("new\r"), inStyleOf(before, []byte("new\r")))

		diff := Compare(before, after)
		require.Len(t, diff.Hunks, 2)
		assert.Equal(t, saved("é\r\n\u0a0a😀\n终"), diff.Apply(func(hunk int) bool { return hunk == 1 }))

		merged, clean := Merge(before, after, replaced)
		assert.True(t, clean)
		assert.Equal(t, saved("top\r\né\r\n\u0a0aü\n终"), merged)
		_, clean = Merge(before, after, []byte("é\r\nsaved as UTF-8\nlast"))
		assert.False(t, clean)

		_, err = update(string(before), "+caf\xe9\n")
		assert.ErrorContains(t, err, "not UTF-8")
	}
}

func TestAStrayNULIsKept(t *testing.T) {
	patched, err := update("sep = '\x00'\nx = 1\n", "-x = 1\n+x = 2\n")
	require.NoError(t, err)
	assert.Equal(t, "sep = '\x00'\nx = 2\n", patched)
}

func TestWhatIsBinary(t *testing.T) {
	prose := strings.Repeat("a line of text\n", 100)
	for data, want := range map[string]bool{
		prose + "\x00\x00\x00" + prose:         false,
		string(littleEndian("a\x00b")):         false,
		prose + "K\x00E\x00Y\x00":              true, // UTF-16, appended
		prose + "\x00\xe9":                     true,
		"\x00\x01\x02":                         true,
		"\xff\xfe\x00\x00a\x00\x00\x00":        true, // UTF-32
		string(littleEndian("a")) + "\x00\xd8": true, // half a character
		string(littleEndian("a")) + "b":        true,
	} {
		assert.Equal(t, want, Binary([]byte(data)), "%q", strings.TrimPrefix(data, prose))
	}
	assert.False(t, Binary(nil, littleEndian("a")))
	assert.True(t, Binary([]byte("a"), littleEndian("a")))
}
