package tool

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMCPNamesAreValidAndDistinct(t *testing.T) {
	assert.Equal(t, "mcp__git-hub__list_issues", mcpName("git-hub", "list_issues"))

	long := strings.Repeat("x", 80)
	seen := map[string]bool{}
	for _, pair := range [][2]string{
		{"a", "b.c"}, {"a", "b_c"}, {"a", "b/c"}, {"a__b", "c"}, {"a", "b__c"}, {"a_", "b"}, {"a", "_b"},
		{"日本", "語"}, {"a", long + "1"}, {"a", long + "2"},
	} {
		name := mcpName(pair[0], pair[1])
		assert.True(t, ValidName(name), name)
		assert.False(t, seen[name], name)
		seen[name] = true
	}
}
