package sandbox

import (
	"slices"
	"strings"
	"unicode"

	"agent-sidecar/internal/machine"
)

// A NameRule picks the paths below Root that fit Match, and not Except if that is set.
// Both are regular expressions of the plainest kind, and hold no part of Root.
type NameRule struct {
	Root          machine.Path
	Match, Except string
}

// TopSettingRules is [Profile.TopSettings] for a back end that has to be told in advance.
// It leaves out a setting of which some part has been granted.
func (p Profile) TopSettingRules() (rules []NameRule) {
	for _, root := range p.rootsInUsersRepositories() {
		top := "^" + strings.Repeat("/[^/]+", strings.Count(string(root), "/")) + "/"
		for _, s := range settings {
			for _, name := range s.names {
				if !p.grantsPartOf(root, name) {
					rules = append(rules, s.nameRule(root, top+anyCase(name)))
				}
			}
		}
	}
	return rules
}

func (p Profile) grantsPartOf(root machine.Path, name string) bool {
	pattern, _, _ := strings.Cut(name, "/")
	return slices.ContainsFunc(p.Writable, func(path machine.Path) bool {
		first, _, _ := strings.Cut(path.RelativeTo(root), "/")
		return matches(pattern, fold(first))
	})
}

// nameRule says what setting.reads does. name matches the setting's own path.
func (s setting) nameRule(root machine.Path, name string) NameRule {
	if s.plain == nil {
		return NameRule{Root: root, Match: name + "(/.*)?$"}
	}
	return NameRule{
		Root:   root,
		Match:  name + "/([^/]+/.+|[^/]*(" + anyCase(strings.Join(configExtensions, "|")) + "))$",
		Except: name + "/(" + asRegexp(strings.Join(s.plain, "|")) + ")(/.*)?$",
	}
}

// asRegexp is for the names in our tables, whose only special characters are these.
func asRegexp(name string) string { return strings.NewReplacer(".", "[.]", "*", "[^/]*").Replace(name) }

func anyCase(name string) string {
	var text strings.Builder
	for _, r := range asRegexp(name) {
		if unicode.IsLower(r) {
			text.WriteString("[" + string(r) + string(unicode.ToUpper(r)) + "]")
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}
