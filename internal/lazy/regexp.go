// Package lazy keeps work out of the start of the program.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern on its first use. At package level, regexp.MustCompile would slow every process.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
