package session

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func inUTF16(t *testing.T, text string) string {
	data, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return data
}

func TestSecretsStayMaskedHoweverAFileIsSaved(t *testing.T) {
	const password = "grüne-Wiese-4711x"
	const before = "DB_PASSWORD=" + password + "\r\nMODE=café\r\n"
	for name, save := range map[string]func(string) string{
		"UTF-16":      func(text string) string { return inUTF16(t, text) },
		"a stray NUL": func(text string) string { return text + "# \x00\r\n" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, unconfined, map[string]string{"local/sub/.env": save(before)}).start(thread.Update{})
			shown := r.turn("go", scripted.Use("read_file", args{"path": "sub/.env"}), done()).LastResult()
			assert.Contains(t, shown, "2\tMODE=café\n")
			line := regexp.MustCompile(`DB_PASSWORD=\[secret:\w+]`).FindString(shown)
			require.NotEmpty(t, line, shown)

			r.turn("go", scripted.Use("edit_file", args{"path": "sub/.env", "old_string": line + "\nMODE=café", "new_string": line + "\nMODE=thé 🍵"}), done())
			assert.Equal(t, save(strings.Replace(before, "café", "thé 🍵", 1)), r.read("local/sub/.env"))

			told := r.turn("see @sub/.env", done()).Text()
			assert.Contains(t, told, line+"\r\nMODE=thé")
			assert.NotContains(t, strings.ReplaceAll(told, "\x00", ""), "Wiese")
		})
	}
}

func TestTheModelIsToldOfAFileThatIsNotUTF8(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"local/old.txt": "caf\xe9 noir\n", "local/new.txt": "café \ufffd\n"}).start(thread.Update{})
	assert.NotContains(t, r.turn("@new.txt", scripted.Use("read_file", args{"path": "new.txt"}), done()).Text(), "not UTF-8")

	last := r.turn("@old.txt", scripted.Use("read_file", args{"path": "old.txt"}), done())
	assert.Contains(t, last.LastResult(), "caf\ufffd noir")
	assert.Equal(t, 2, strings.Count(last.Text(), "is not UTF-8"))
}

func TestAMissingPathGetsTheNearestRealName(t *testing.T) {
	r := newRig(t, "deny_read = ['**/payroll.csv']\n", map[string]string{
		"local/Shot 9.41\u202fAM.png": "", "local/.github/workflows/ci.yml": "", "local/src/parser.tsx": "", "local/payroll.csv": "",
	}).start(thread.Update{})
	testrig.Symlink(t, "payroll.csv", r.path("local/wages.csv"))
	for _, c := range []struct {
		call scripted.Reply
		want string
	}{
		{scripted.Use("view_image", args{"path": "Shot 9.41 AM.png"}), `"Shot 9.41\u202fAM.png"`},
		{scripted.Use("read_file", args{"path": ".github/workflow/ci.yaml"}), `".github/workflows/ci.yml"`},
		{scripted.Use("edit_file", args{"path": "src/Parser.js", "old_string": "a", "new_string": "b"}), `"src/parser.tsx"`},
		{scripted.Use("apply_patch", args{"input": "*** Begin Patch\n*** Add File: src/parser.ts\n+a\n*** Delete File: sr/parser.tsx\n*** End Patch"}), `"src/parser.tsx"`},
		{scripted.Use("read_file", args{"path": "src/lexer.go"}), ""},
		{scripted.Use("read_file", args{"path": "payrol.csv"}), ""},
		{scripted.Use("read_file", args{"path": "wage.csv"}), ""},
	} {
		result := r.turn("go", c.call, done()).LastResult()
		_, offer, _ := strings.Cut(result, "did you mean ")
		offer, _, _ = strings.Cut(offer, "?")
		assert.Equal(t, c.want, offer, result)
	}
}

func TestASecretBeyondASCIIIsMaskedInACommandsOutput(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{
		"local/.env": inUTF16(t, "DB_PASSWORD=grüne-Wiese-4711x\r\n"), "local/old.env": "DB_PASSWORD=sch\xf6ne-Heide-4711x\n",
	}).start(thread.Update{})
	shown := r.turn("go", scripted.Use("exec_command", args{"cmd": "cut -d= -f2 .env old.env; echo grüne-Wiese-4711x"}), done()).LastResult()
	assert.Equal(t, 3, strings.Count(shown, "[secret:"), shown)
	assert.NotContains(t, shown, "4711x")
}
