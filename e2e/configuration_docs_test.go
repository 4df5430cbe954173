package e2e

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/config"
)

// tomlKeys lists the keys of a struct's tables, other than those whose names the user chooses.
func tomlKeys(t reflect.Type) (keys []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		if name != "" && name != "-" {
			keys = append(keys, name)
		}
		keys = append(keys, tomlKeys(field.Type)...)
	}
	return keys
}

func TestEveryConfigurationKeyIsDocumented(t *testing.T) {
	page := testrig.ReadFile(t, "../docs/configuration.md")
	keys := append(tomlKeys(reflect.TypeFor[config.Config]()), tomlKeys(reflect.TypeFor[discover.Set]())...)
	require.Contains(t, keys, "sandbox_backend")
	for _, key := range keys {
		assert.True(t, regexp.MustCompile("[`.[]"+key+"[]`.]").MatchString(page), "docs/configuration.md lacks %s", key)
	}
}

func TestTheDocumentedExamplesLoad(t *testing.T) {
	loaded := 0
	for _, page := range []string{"configuration", "remote-machines"} {
		for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(testrig.ReadFile(t, "../docs/"+page+".md"), -1) {
			dir := testrig.Dir(t, map[string]string{"config.toml": block[1], discover.Name: block[1]})
			_, err := config.Load(config.Dirs{Config: dir})
			if strings.Contains(block[1], "[[environments]]") {
				_, err = discover.Find(dir)
			}
			assert.NoError(t, err, block[1])
			loaded++
		}
	}
	assert.GreaterOrEqual(t, loaded, 4)
}
