// Package e2e tests the built binary from outside, as editors and people use it.
package e2e

import (
	"testing"

	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }
