package thread

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADraftKeepsWhatWasAttached(t *testing.T) {
	assert.Equal(t, "fix it\n@/src/a.go\n@devbox:/src/b.go\npiped\n(attached: image)", Draft([]Input{
		{Type: TextInput, Text: "fix it"},
		{Type: FileInput, URI: "/src/a.go"},
		{Type: FileInput, EnvironmentID: "devbox", URI: "/src/b.go"},
		{Type: SelectionInput, Text: "piped"},
		{Type: ImageInput, Data: []byte{1}},
	}))
}
