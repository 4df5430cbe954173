package echo

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEchoFilter(t *testing.T) {
	for name, tc := range map[string]struct{ typed, output, want string }{
		"echoed line":                      {"secret\r", "secret\r\nhello\r\n", "[typed by the user]\r\nhello\r\n"},
		"password":                         {"secret\r", "\r\nsecure session\r\n", "\r\nsecure session\r\n"},
		"two pasted lines":                 {"a\rb\r", "a\r\nb\r\nab", "[typed by the user]\r\n[typed by the user]\r\nab"},
		"corrected mistake":                {"ax\x7fb\r", "ax\b \bb\r\n", "[typed by the user]\r\n"},
		"after an arrow key":               {"\x1b[D\x1bOAsecret\r", "\bsecret\r\n", "[typed by the user]\r\n"},
		"bracketed paste":                  {"\x1b[200~secret\x1b[201~", "\x1b[7msecret\x1b[27m", "[typed by the user]"},
		"redrawn after Home":               {"cret\x01se\r", "cret\b\b\b\bscret\b\b\b\becret\r\nok\r\n", "[typed by the user]\r\nok\r\n"},
		"redrawn in a box":                 {"s", "\x1b[2A| Token |\r\n| s     |\r\n", "\x1b[2A| Token |\r\n[typed by the user]\r\n"},
		"redrawn over two rows":            {"secret\r", "\x1b[A\r> sec\r\nret\r\nok\r\nsecret", "[typed by the user]\r\n[typed by the user]\r\nok\r\nsecret"},
		"redrawn after the Enter was sent": {"pin\x01\r", "pin\x1b[1A\x1b[0JLog in\r\n> pin\r\nok\r\n", "[typed by the user]\r\n[typed by the user]\r\nok\r\n"},
		"moved down to redraw":             {"secret\r", "\x1b[A\x1b[A\r\n\r\n\rret\r\nset", "\x1b[A\x1b[A\r\n\r\n[typed by the user]\r\nset"},
		"right behind the prompt":          {"#", "\rpin:#", "[typed by the user]"},
		"run into a log line":              {"secret", "secretlistening\r\n> secret", "[typed by the user]\r\n[typed by the user]"},
		"not ASCII":                        {"pä\x7fö", "\r> pö", "[typed by the user]"},
		"abandoned":                        {"secret\x03", "secret^C\r\nset\r\n", "[typed by the user]\r\nset\r\n"},
		"nothing was typed":                {"", "secret\r\n", "secret\r\n"},
		"control key":                      {"\x03", "^C\r\n", "^C\r\n"},
		"key without echo":                 {"r", "restarting server\r\n", "restarting server\r\n"},
		"answer without one":               {"y\r", "okay\r\n", "okay\r\n"},
	} {
		var f Filter
		f.Expect([]byte(tc.typed), true)
		assert.Equal(t, tc.want, string(f.Hide([]byte(tc.output))), name)
	}
}

func TestAKeyThatWantsNoEnterHidesNothingForLong(t *testing.T) {
	var f Filter
	f.Expect([]byte("a"), true)
	output := strings.Repeat("running\r\n", screenful) + "a test failed\r\n"
	assert.Equal(t, output, string(f.Hide([]byte(output))))
}

func TestTheModelCannotRecallWhatTheUserTyped(t *testing.T) {
	var f Filter
	f.Expect([]byte("secret\r"), true)
	f.Hide([]byte("secret\r\n> "))
	f.Expect([]byte("\x1b[A\n"), false)
	assert.Equal(t, "[typed by the user]\r\nset\r\n", string(f.Hide([]byte("secret\r\nset\r\n"))))
}
