package patch

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInCommand(t *testing.T) {
	body := wrap("*** Add File: n\n+$(unclosed `\n")
	heredoc := "apply_patch <<EOF\n" + body + "EOF"
	for script, dir := range map[string]string{
		heredoc: "", "applypatch<<'X'\n" + body + "X\n": "", "\n" + body: "",
		"cd sub && " + heredoc: "sub", `cd "a b"/'c' &&` + "\n" + heredoc: "a b/c",
	} {
		command, ok := InCommand(script)
		assert.True(t, ok, script)
		assert.Equal(t, dir, command.Dir)
		_, err := Parse(command.Text)
		assert.NoError(t, err, script)
	}
	for _, script := range []string{"", "ls", "cd sub && ls", "grep apply_patch .", "apply_patches <<EOF", "cd $X && " + heredoc, "cd a; rm b && " + heredoc} {
		_, ok := InCommand(script)
		assert.False(t, ok, script)
	}
}
