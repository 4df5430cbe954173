package sandbox

import (
	"os"
	"sync/atomic"
)

var shellVariables atomic.Pointer[map[string]string]

// FollowVariables adds the variables of the user's shell to this process's own,
// as ones that may move a credential store.
func FollowVariables(variables map[string]string) { shellVariables.Store(&variables) }

// valuesOf returns each value that a variable has for some command.
func valuesOf(name string) []string {
	values := []string{os.Getenv(name)}
	if variables := shellVariables.Load(); variables != nil {
		values = appendNew(values, (*variables)[name])
	}
	return values
}
