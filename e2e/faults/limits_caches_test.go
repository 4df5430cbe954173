//go:build faults

package faults

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLimitsOfBuildCaches(t *testing.T) {
	// The home folder is writable here, and a writable cache would be used as it is.
	const config = "shell_environment_policy.set = { AGENT_SIDECAR_CACHE_LIMIT_MB = '3', PIP_CACHE_DIR = '/absent' }\n"
	tryLimits(t, []limit{
		{name: "their size", edge: 2_900_000, past: 3_000_001, accepted: "1 kept", refusal: "0 kept", try: func(t *testing.T, n int) string {
			ed := setup{config: config, confined: true}.editor(t)
			ed.Turn("go", shell(fmt.Sprintf(`env head -c %d /dev/urandom > "$(dirname "$PIP_CACHE_DIR")/filler"`, n)))
			require.Contains(t, ed.LastRequest().LastResult(), ran)
			ed.Quit()
			kept, err := filepath.Glob(ed.Variables()["HOME"] + "/.cache/agent-sidecar-builds/*/tools/filler")
			require.NoError(t, err)
			return fmt.Sprint(len(kept), " kept")
		}},
	})
}
