package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWrites(t *testing.T) {
	for script, want := range map[string][]string{
		"rm a -- -b":                       {"a", "-b"},
		"sudo rm /x ~/y":                   {"/x", "~/y"},
		"rm data/*.db $unknown":            {"data/*.db"},
		"echo > a; echo >> b; echo &> c":   {"a", "b+", "c"},
		"cat < a 2>&1 | tee b | tee -a c":  {"b", "c+"},
		"cd sub && echo > a":               {"a", "sub/a"},
		"echo > a; cd sub":                 {"a"},
		"cd sub; bash -c 'rm a'":           {"a", "sub/a"},
		"sed -i -e s/a/b/ f; sed s/a/b/ g": {"f"},
		"truncate -s 0 a":                  {"a"},
		"cp src/a b":                       {"b?", "b/a?"},
		"cp -n a b":                        nil,
		"mv -t dir a":                      {"dir?", "a", "dir/a?"},
		"go test ./... && git status":      nil,
	} {
		var got []string
		for _, write := range Analyze([]string{"sh", "-c", script}, "").Writes() {
			if got = append(got, write.Name); write.UnlessFolder {
				got[len(got)-1] += "?"
			} else if write.Appends {
				got[len(got)-1] += "+"
			}
		}
		assert.Equal(t, want, got, script)
	}
}
