package config

import (
	"slices"
	"strings"

	"agent-sidecar/internal/tomlfile"
)

// strictTables have no unknown key that is safe to ignore: they are all policy, or Codex never had them.
var strictTables = []string{"network", "shell_environment_policy", "models"}

// policyStems are parts of the names that people give to a restriction.
var policyStems = []string{
	"sandb", "approv", "aprov", "polic", "permis", "network", "trust", "allow", "deny", "denied", "block", "forbid",
	"restrict", "exclu", "disable", "enabled", "only", "writable", "hook", "rule", "confirm", "whitelist", "blacklist",
	"includetools", "include_tools", "protect", "offline", "internet", "firewall",
}

// addressedTables say where data goes or a program runs, and addressStems are parts of the names that people give to that.
var (
	addressedTables = []string{"model_providers", "mcp_servers"}
	addressStems    = []string{"url", "base", "endpoint", "address", "host", "proxy", "machine", "environment", "remote", "ssh", "container"}
)

// topPolicyKeys count only at the top of the file.
var topPolicyKeys = []string{"approval_policy", "sandbox_mode", "deny_read"}

// harmless reports whether a key that neither we nor Codex know can be ignored. Codex skips such keys, so
// they gather in its users' files. One that may be a slip for a real key, or an attempt at a restriction, cannot.
func harmless(key *tomlfile.Key) bool {
	if key.Name() == "disabled" && key.Text() == "false" { // comes along when a server is pasted from another agent's settings
		return true
	}
	path := key.Path()
	inStrictTable := len(path) > 1 && slices.Contains(strictTables, path[0])
	mayRedirect := len(path) > 1 && slices.Contains(addressedTables, path[0]) && hasStem(key, addressStems)
	return !inStrictTable && !mayRedirect && !key.LikelySlip() && !mayRestrict(key)
}

// misplacedRestriction looks in a table that is ignored. A line that is added at the
// end of a file falls into its last table, which for Codex is often a project's.
func misplacedRestriction(table *tomlfile.Key) *tomlfile.Key {
	for _, key := range table.Children() {
		if slices.Contains(topPolicyKeys, key.Name()) && !permissive(key.Name(), key.Text()) {
			return key
		} else if found := misplacedRestriction(key); found != nil {
			return found
		}
	}
	return nil
}

func mayRestrict(key *tomlfile.Key) bool {
	return hasStem(key, policyStems) && !permissive(strings.ToLower(key.Name()), key.Text()) || slices.ContainsFunc(key.Children(), mayRestrict)
}

func hasStem(key *tomlfile.Key, stems []string) bool {
	name := strings.ToLower(key.Name())
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(name, stem) })
}

// permissive reports whether a setting plainly asks for more freedom, so that ignoring it errs on the safe side.
func permissive(name, value string) bool {
	switch name {
	case "network_access", "allow_network", "enabled":
		return value == "true" || value == "enabled"
	case "approval_policy", "approval_mode", "ask_for_approval":
		return value == "never" || value == "full-auto"
	default:
		return value == "danger-full-access"
	}
}
