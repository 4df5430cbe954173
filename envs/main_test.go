package envs_test

import (
	"os"
	"testing"

	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) {
	for name, value := range inheritedVariables {
		_ = os.Setenv(name, value)
	}
	testrig.Main(m)
}
