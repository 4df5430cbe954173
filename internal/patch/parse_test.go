package patch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch/patchtest"
)

func TestWrappersChangeNothing(t *testing.T) {
	plain := wrap("*** Add File: n\n+```\n+EOF\n*** Update File: f\n@@ top\n a\n-b\n+c\n")
	want, err := Parse(plain)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"fence":                "```\n" + plain + "```\n",
		"long fence":           "````diff\n" + plain + "````",
		"tilde fence":          "~~~patch\n" + plain + "~~~\n\n",
		"any heredoc":          "<<-'PATCH'\n" + plain + "\tPATCH\n",
		"the command as well":  "apply_patch << \"END\"\n" + plain + "END\n",
		"a heredoc in a fence": "```sh\napply_patch <<EOF\n" + plain + "EOF\n```\n",
		"a byte order mark":    byteOrderMark + plain,
		"CRLF":                 strings.ReplaceAll("```\n"+plain+"```\n", "\n", "\r\n"),
		"indented as a whole":  "\n    " + strings.ReplaceAll(plain, "\n", "\n    "),
		"space at the ends":    "\n \n  " + plain + "  \n",
	} {
		got, err := Parse(text)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestSyntaxErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "the patch is empty",
		"Here it is:\n" + wrap(""):      `line 1 of the patch: a patch starts with "*** Begin Patch", not "Here it is:"`,
		beginMarker + "\n+half a li":    `must end with "*** End Patch", not "+half a li"; was it cut off?`,
		wrap("*** Add File: n\nx\n"):    `line 3 of the patch: every line of an added file starts with +, but not "x"`,
		wrap("*** Update File: f\nx\n"): `line 3 of the patch: every line of a chunk starts with a space, - or +`,
		wrap("*** Delete File:\n"):      "line 2 of the patch: the path is missing",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range patchtest.Cases(f) {
		f.Add(c.Patch, c.Files["f.txt"])
	}
	f.Add(wrap("*** Update File: f\n@@ -2,0 +3 @@ a\n@@ b\n+c\n\\ No newline at end of file\n"), []byte("a b\nb c"))
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		patch, err := Parse(text)
		if err != nil {
			return
		}
		var files []machine.File
		for _, path := range patch.Paths("/") {
			files = append(files, machine.File{Path: path, Resolved: path, Kind: machine.Regular, Data: data})
		}
		set, _ := patch.Plan("/", files)
		for _, edit := range set {
			require.Equal(t, string(data), string(edit.Before.Data))
			require.NotEmpty(t, Set{edit}.Unified("/"))
		}
	})
}
