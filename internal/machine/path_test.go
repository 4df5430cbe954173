package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestURIKeepsEveryByte(t *testing.T) {
	for _, path := range []Path{"/", "/a b/%20#?+é世", "/not-utf8-\xff"} {
		got, err := ParseURI(path.URI())
		require.NoError(t, err)
		assert.Equal(t, path, got)
	}
}

func TestParseURIRefusesAllButFileURIs(t *testing.T) {
	for _, uri := range []string{"", "/plain", "rel", "http://h/a", "file:///a?q", "file:///a#f", "file:///a%00", "file://other/a", "file:a"} {
		_, err := ParseURI(uri)
		assert.Error(t, err, uri)
	}
}

func TestContainsGoesByWholeNames(t *testing.T) {
	assert.True(t, Path("/a").Contains("/a"))
	assert.True(t, Path("/a").Contains("/a/b"))
	assert.True(t, Path("/").Contains("/a"))
	assert.False(t, Path("/a").Contains("/ab"))
	assert.False(t, Path("").Contains("/a"))
}

func TestRelativeTo(t *testing.T) {
	assert.Equal(t, "b/c", Path("/a/b/c").RelativeTo("/a"))
	assert.Equal(t, "a", Path("/a").RelativeTo("/"))
	assert.Equal(t, "/ab", Path("/ab").RelativeTo("/a"))
}
