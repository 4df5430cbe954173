package terminal

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEchoFilter(t *testing.T) {
	for name, tc := range map[string]struct{ typed, output, want string }{
		"echoed line":        {"secret\r", "secret\r\nhello\r\n", "[typed by the user]\r\nhello\r\n"},
		"password":           {"secret\r", "\r\nsecure session\r\n", "\r\nsecure session\r\n"},
		"two pasted lines":   {"a\rb\r", "a\r\nb\r\nab", "[typed by the user]\r\n[typed by the user]\r\nab"},
		"corrected mistake":  {"ax\x7fb\r", "ax\b \bb\r\n", "[typed by the user]\b \b\r\n"},
		"after an arrow key": {"\x1b[D\x1bOAsecret\r", "\bsecret\r\n", "\b[typed by the user]\r\n"},
		"bracketed paste":    {"\x1b[200~secret\x1b[201~", "\x1b[7msecret\x1b[27m", "\x1b[7m[typed by the user]\x1b[27m"},
		"nothing was typed":  {"", "secret\r\n", "secret\r\n"},
		"control key":        {"\x03", "^C\r\n", "^C\r\n"},
		"key without echo":   {"r", "restarting server\r\n", "restarting server\r\n"},
		"answer without one": {"y\r", "okay\r\n", "okay\r\n"},
	} {
		var f echoFilter
		f.expect([]byte(tc.typed))
		assert.Equal(t, tc.want, string(f.hide([]byte(tc.output))), name)
	}
}
