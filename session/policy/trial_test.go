package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRulesCannotUseUpMemory(t *testing.T) {
	for _, source := range []string{
		"a = 'x'\nfor i in range(100): a += a",
		"prefix_rule(pattern=['x' * 300000000])",
		"prefix_rule(pattern=[('x' * 20000).replace('x', 'x' * 20000)])",
		"a = 'x' * 1000000\nfor i in range(100): a = (a, a)\nprefix_rule(pattern=[a])", // the error would spell it out
	} {
		_, err := Parse("greedy.rules", source)
		assert.EqualError(t, err, "greedy.rules needs more memory than the limit of 256 MiB", source)
	}
}

func TestRulesThatComputeLoadOrNameTheirLine(t *testing.T) {
	rules, err := Parse("a.rules", "for verb in ['push', 'pull']:\n  prefix_rule(pattern=['git'] + [verb])")
	require.NoError(t, err)
	assert.Len(t, rules.Match([]string{"git", "pull"}, false), 1)

	_, err = Parse("a.rules", "words = []\nprefix_rule(pattern=words)")
	assert.EqualError(t, err, "a.rules:2:12: pattern is empty")
}
