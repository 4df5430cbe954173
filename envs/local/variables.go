package local

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

var (
	coreVariables   = []string{"HOME", "LANG", "LC_*", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER"}
	secretVariables = []string{"*KEY*", "*SECRET*", "*TOKEN*", "*PASSWORD*", "*PASSWD*", "*PASSPHRASE*", "*CREDENTIAL*"}
)

// childVariables returns the variables of cmd, by name. It inherits from those given.
func childVariables(cmd machine.Command, inheritable map[string]string) (map[string]string, error) {
	variables := map[string]string{}
	if policy := cmd.EnvPolicy; policy != nil {
		if err := policy.Validate(); err != nil {
			return nil, fmt.Errorf("%w: %w", machine.ErrInvalidCommand, err)
		}
		for name, value := range inheritable {
			if inherits(policy, name) {
				variables[name] = value
			}
		}
		maps.Copy(variables, policy.Set)
		if len(policy.IncludeOnly) > 0 {
			maps.DeleteFunc(variables, func(name, _ string) bool { return !matchesAny(policy.IncludeOnly, name) })
		}
	}
	maps.Copy(variables, cmd.Env)
	for name := range variables {
		if name == "" || strings.Contains(name, "=") {
			return nil, fmt.Errorf("%w: %q cannot name a variable", machine.ErrInvalidCommand, name)
		}
	}
	return variables, nil
}

func inherits(policy *machine.EnvPolicy, name string) bool {
	switch {
	case policy.Inherit == "none", policy.Inherit == "core" && !matchesAny(coreVariables, name):
		return false
	case !policy.IgnoreDefaultExcludes && matchesAny(secretVariables, name) && !strings.HasPrefix(name, "GIT_CONFIG_KEY_"): // git fails without those
		return false
	}
	return !matchesAny(policy.Exclude, name) && !matchesAny(envs.OwnCredentials, name)
}

func matchesAny(patterns []string, name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(strings.ToUpper(pattern), name)
		return matched
	})
}

// environ returns variables as execve takes them.
func environ(variables map[string]string) []string {
	list := make([]string, 0, len(variables))
	for name, value := range variables {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}
