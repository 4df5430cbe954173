package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func mustParse(t testing.TB, source string) Rules {
	rules, err := Parse("test.rules", source)
	require.NoError(t, err)
	return rules
}

func strictest(matches []Match) (decision Decision) {
	for _, match := range matches {
		decision = max(decision, match.Decision)
	}
	return decision
}

func TestTheStrictestRuleThatMatchesWholeWordsDecides(t *testing.T) {
	rules := mustParse(t, `
KUBE = ["kubectl"]
prefix_rule(KUBE, "prompt", match=["kubectl drain 'node 1'"], not_match=[["helm"]])
prefix_rule(KUBE + ["get"])
prefix_rule(KUBE + [["delete", "drain"]], "forbidden", justification="Ask the operators.")
for target in ("lint", "check"):
    prefix_rule(["make", target], "allow")
prefix_rule(["rm", "*.o"])
prefix_rule(["open", "My Notes", ""])
prefix_rule(["/opt/tool"])
network_rule("pkg.example", "https", "allow")`)
	for line, want := range map[string]Decision{
		"kubectl":            Prompt,
		"kubectl|get|pods":   Prompt,
		"kubectl|drain|node": Forbidden,
		"kubectl|delete":     Forbidden,
		"make|lint":          Allow,
		"make|check|-j4":     Allow,
		"make":               Undecided,
		"make|checkout":      Undecided,
		"Make|lint":          Undecided,
		"./make|lint":        Undecided,
		"sh|-c|make lint":    Undecided,
		"rm|*.o":             Allow,
		"rm|main.o":          Undecided,
		"open|My Notes|":     Allow,
		"open|My|Notes|":     Undecided,
		"/opt/tool|run":      Allow,
		"tool|run":           Undecided,
	} {
		assert.Equal(t, want, strictest(rules.Match(strings.Split(line, "|"), false)), line)
	}
	assert.Empty(t, mustParse(t, "# none so far").Match([]string{"ls"}, false))
}

func TestAMistakenRuleIsRefusedWithItsLine(t *testing.T) {
	for _, mistake := range []string{
		`prefix_rule()`,
		`prefix_rule([])`,
		`prefix_rule("make")`,
		`prefix_rule(["make", []])`,
		`prefix_rule(["make"], "deny")`,
		`prefix_rule(["make"], justification=" ")`,
		`prefix_rule(["make"], match=["cmake"])`,
		`prefix_rule(["make"], match=["make 'all"])`,
		`prefix_rule(["make"], not_match=["make all"])`,
		`prefix_rule(["make"]]`,
		`load("more.rules", "more")`,
		`host_executable("make", ["bin/make"])`,
		`host_executable("make", ["/usr/bin/gmake"])`,
		`network_rule("*.example", "https", "allow")`,
		`network_rule("pkg.example", "gopher", "allow")`,
	} {
		_, err := Parse("my.rules", "prefix_rule(['ls'])\n"+mistake)
		assert.ErrorContains(t, err, "my.rules:2", mistake)
	}
}

func TestAbsoluteProgramsFallBackToTheirName(t *testing.T) {
	rules := mustParse(t, `
prefix_rule(["make"])
prefix_rule(["go"])
host_executable("make", ["/opt/bin/make"])`)
	assert.Empty(t, rules.Match([]string{"/opt/bin/make"}, false))
	assert.Empty(t, rules.Match([]string{"/tmp/make"}, true))
	assert.Equal(t, []Match{{Prefix: []string{"make"}, Decision: Allow, ResolvedProgram: "/opt/bin/make"}}, rules.Match([]string{"/opt/bin/make", "all"}, true))
	assert.Len(t, rules.Match([]string{"/tmp/go"}, true), 1)
}

func TestHostRules(t *testing.T) {
	rules := mustParse(t, `
network_rule("Pkg.Example", "https", "allow")
network_rule("ads.example", "https", "deny", justification="Tracks.")`).With([]Grant{{Host: "ads.example"}})
	for _, c := range []struct {
		host, protocol string
		want           Decision
	}{
		{"pkg.example.", "https", Allow},
		{"pkg.example", "http", Undecided},
		{"a.pkg.example", "https", Undecided},
		{"ads.example", "https", Forbidden},
	} {
		got, _ := rules.Host(c.host, c.protocol)
		assert.Equal(t, c.want, got, c)
	}
	_, basis := rules.Host("ads.example", "https")
	assert.Equal(t, "the forbidden rule for `ads.example` (test.rules:3): Tracks.", basis)
}

func TestLoadDirReadsFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "def ban(verb):\n    prefix_rule(['git', verb], 'forbidden')\nban('push')\n"
	for name, text := range map[string]string{
		"clean":       clean,
		"BOM":         "\ufeff" + clean,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"no last end": strings.TrimSpace(clean),
		"spaces":      strings.ReplaceAll(clean, "\n", "  \n\n"),
	} {
		rules, err := LoadDir(testrig.Dir(t, map[string]string{"a.rules": text, ".#a.rules": "(", "a.rules~": "("}))
		require.NoError(t, err, name)
		assert.Equal(t, Forbidden, strictest(rules.Match([]string{"git", "push"}, false)), name)
	}
}

func TestABrokenFileFailsThemAllAndIsNamed(t *testing.T) {
	for want, text := range map[string]string{
		`b\.rules:2:\d+: decision "Allow"`:     "\nprefix_rule(['go'], 'Allow')",
		`b\.rules:1:\d+: .*undefined: prefix`:  "prefix(['go'])",
		`b\.rules:\d+:\d+: .*1000000 steps`:    "for i in range(1 << 40):\n  pass",
		`b\.rules is larger than .* 1 MiB`:     strings.Repeat("#", maxFileSize+1),
		`b\.rules is not UTF-8`:                "\xff\xfep\x00r\x00",
		`b\.rules:1:\d+: .*nest`:               "x = " + strings.Repeat("(", 500_000),
		`b\.rules:1:\d+: outside_sandbox need`: "prefix_rule(['go'], 'prompt', outside_sandbox=True)",
	} {
		_, err := LoadDir(testrig.Dir(t, map[string]string{"a.rules": "prefix_rule(['go'])", "b.rules": text}))
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
}

func TestLoadingNoRulesIsNearlyFree(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "rules")
	allocations := testing.AllocsPerRun(10, func() {
		if _, err := LoadDir(absent); err != nil {
			t.Error(err)
		}
	})
	assert.LessOrEqual(t, allocations, 5.0)
}

func TestSavedGrantsStayWithTheirMachine(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"dotfiles/saved": "\ufeff# mine\r\n" + `{"version":3,"environment":"box","command":"later"}`})
	name := filepath.Join(dir, "saved.jsonl")
	require.NoError(t, os.Symlink("dotfiles/saved", name))
	box, local := Machine{"box", "ssh box"}, Machine{Environment: "local"}
	grants := []Grant{{Command: []string{"make", "a\nb"}, Exact: true, OutsideSandbox: true}, {Host: "pkg.example"}, {Sandbox: "seatbelt"}}
	require.NoError(t, Save(name, box, grants))
	require.NoError(t, Save(name, local, grants[1:]))

	saved, err := LoadSaved(name)
	require.NoError(t, err)
	assert.Equal(t, map[Machine][]Grant{box: grants, local: grants[1:]}, saved)
	assert.Regexp(t, `(?s)# mine.*"version":1[^\n]*pkg\.example.*"version":2[^\n]*seatbelt`, testrig.ReadFile(t, dir+"/dotfiles/saved"))
}

func TestABrokenSavedLineIsNamed(t *testing.T) {
	for _, line := range []string{
		`{"version":1,"environment":"local","command":["ma`,
		`{"version":1,"environment":"local","command":[]}`,
		`{"version":1,"environment":"local","command":["make"],"exactly":true}`,
		`{"environment":"local","command":["make"]}`,
		`{"version":2,"environment":"local","host":"a","sandbox":"seatbelt"}`,
	} {
		_, err := LoadSaved(testrig.Dir(t, map[string]string{"saved": "\n" + line}) + "/saved")
		assert.ErrorContains(t, err, "saved:2: ", line)
	}
}
