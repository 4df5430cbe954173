// Package program holds what both binaries need of their process: signals, the version and a way to fail.
package program

import (
	"fmt"
	"os"

	"agent-sidecar/internal/termtext"
)

// Fail prints err, which may quote a model or another machine, and exits.
func Fail(err error) {
	fmt.Fprintln(os.Stderr, "agent-sidecar:", termtext.Visible(err.Error()))
	os.Exit(1)
}
