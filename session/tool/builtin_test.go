package tool

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBuiltInToolsSuitEveryProvider(t *testing.T) {
	for _, builtIn := range slices.Concat(General(), OnMachine(), Editing(), ForSkills(), []*Tool{WebFetch(), WebSearch()}) {
		assert.True(t, ValidName(builtIn.Name), builtIn.Name)
		assert.NotEmpty(t, builtIn.Description, builtIn.Name)
		assert.Contains(t, string(builtIn.Parameters), `"type":"object"`, builtIn.Name)
		assert.NotContains(t, string(builtIn.Parameters), `"type":[`, builtIn.Name)
	}
}
