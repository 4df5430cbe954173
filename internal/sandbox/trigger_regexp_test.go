package sandbox

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func picks(rules []NameRule) func(machine.Path) bool {
	compile := remembering(func(text machine.Path) *regexp.Regexp { return regexp.MustCompilePOSIX(string(text)) })
	return func(path machine.Path) bool {
		fits := func(text string) bool { return text != "" && compile(machine.Path(text)).MatchString(string(path)) }
		return slices.ContainsFunc(rules, func(r NameRule) bool { return r.Root.Contains(path) && fits(r.Match) && !fits(r.Except) })
	}
}

func TestTheRulesForTopSettingsAgreeWithTheSupervisor(t *testing.T) {
	const name = `w "(a)+`
	root := machine.Path(testrig.Dir(t, map[string]string{name + "/.git/HEAD": ""})).Resolve(name)
	profile := New(Options{Mode: WorkspaceWrite, Cwd: root}, machine.Info{})
	rules := profile.Resolve().TopSettingRules()
	for _, r := range rules {
		assert.NotRegexp(t, `["\\]`, r.Match+r.Except, "a profile takes them unquoted")
	}

	isPicked, isSetting := picks(rules), profile.Resolve().TopSettings()
	for _, s := range settings {
		for _, name := range s.names {
			name = strings.Replace(name, "*", "x", 1)
			for _, start := range []string{name, strings.ToUpper(name), name + "x", "deeper/" + name, strings.Replace(name, ".", "x", 1)} {
				for _, rest := range []string{"", "/a.json", "/A.JSON", "/launch.json", "/sedA1", "/a.md", "/hooks/run", "/skills/s/a.json"} {
					if path := root.Resolve(start + rest); rest != "" || s.plain == nil { // the folder of plain entries can be made
						assert.Equal(t, isSetting(path, false), isPicked(path), path)
					}
				}
			}
		}
	}

	isPicked = picks(profile.Granting(root.Resolve(".husky/pre-commit")).Resolve().TopSettingRules())
	assert.False(t, isPicked(root.Resolve(".husky/pre-commit")) || isPicked(root.Resolve(".vscode")))
	assert.True(t, isPicked(root.Resolve(".vscode/tasks.json")))
}
