package mcp

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheHostThatIssuedTokensIsSentThemToRevoke(t *testing.T) {
	for endpoint, want := range map[string]string{
		"https://id.example/revoke":    "https://id.example/revoke",
		"http://id.example/revoke":     "",
		"https://other.example/revoke": "",
		"":                             "",
	} {
		var w metadataWatcher
		w.found.Endpoint = endpoint
		assert.Equal(t, want, w.revokeURL("https://id.example/token"))
	}
}
