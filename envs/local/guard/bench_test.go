package guard

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

type fixedIndex []machine.Path

func (x fixedIndex) Landmarks([]machine.Path, time.Time) []machine.Path { return x }

// BenchmarkCommand times what guarding adds to a command, with the layout of its sandbox.
func BenchmarkCommand(b *testing.B) {
	for _, submodules := range []int{0, 300} {
		b.Run(fmt.Sprint(submodules, " submodules"), func(b *testing.B) {
			files := map[string]string{".vscode/settings.json": "{}"}
			addGitDir := func(dir string) {
				files[dir+"/HEAD"], files[dir+"/config"] = "ref: refs/heads/main\n", "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = ../r\n"
				for i := range 14 {
					files[fmt.Sprint(dir, "/hooks/", i, ".sample")] = ""
				}
			}
			addGitDir(".git")
			for i := range submodules {
				addGitDir(fmt.Sprint(".git/modules/m/", i))
				files[fmt.Sprint("m/", i, "/.git")], files[fmt.Sprint("m/", i, "/.vscode/settings.json")] = fmt.Sprint("gitdir: ../../.git/modules/m/", i), "{}"
			}
			root := machine.Path(testrig.Dir(b, files))
			index := fixedIndex{root}
			for i := range submodules {
				index = append(index, root.Resolve(fmt.Sprint("m/", i)))
			}
			profile := sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: root}, machine.Info{Home: machine.Path(b.TempDir())})
			g := New(index, "")
			for b.Loop() {
				s := g.Prepare([]machine.Path{root}, profile)
				layout, err := s.Profile(profile).Resolve().Layout(nil)
				require.NoError(b, err)
				s.Post(layout, "", nil, true)
				require.False(b, s.Inspect(func() {}))
				s.End()
			}
		})
	}
}
