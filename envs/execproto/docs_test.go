package execproto_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestEveryMethodAndCapabilityIsDocumented(t *testing.T) {
	page := testrig.ReadFile(t, "../../docs/exec-protocol.md")
	sources, err := filepath.Glob("*.go")
	require.NoError(t, err)
	constant := regexp.MustCompile(`= "(\w+/\w+)"|\bCan\w+ += "(\w+)"`)
	count := 0
	for _, source := range sources {
		for _, match := range constant.FindAllStringSubmatch(testrig.ReadFile(t, source), -1) {
			name := strings.TrimPrefix(match[1]+match[2], "fs/")
			if count++; !strings.Contains(page, name+"`") {
				t.Errorf("%s is not in the docs", name)
			}
		}
	}
	assert.Greater(t, count, 40)
}
