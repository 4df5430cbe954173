package sandbox

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// LookPathIn is exec.LookPath for a PATH that is not this process's own.
func LookPathIn(searchPath, program string) (string, error) {
	for _, dir := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w", program, exec.ErrNotFound)
}
