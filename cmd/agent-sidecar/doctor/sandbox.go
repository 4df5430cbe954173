package doctor

import (
	"cmp"
	"context"
	"errors"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/machine"
)

// A sandboxTrier is an environment that can try its sandbox for real.
type sandboxTrier interface {
	TrySandbox(ctx context.Context, backend string) ([]machine.SandboxFinding, error)
}

// checkSandbox says which sandbox a machine has, and then what that really stops and allows.
func checkSandbox(ctx context.Context, m *envs.Manager, r EnvironmentReport) []Check {
	name := "sandbox on " + r.ID
	checks := []Check{{name, OK, r.Sandbox, ""}}
	if r.SandboxCaveat != "" {
		checks[0] = warnOf(name, r.Sandbox+": "+r.SandboxCaveat, r.ID, `see "Back ends" in docs/security.md`)
	}
	environment, _ := m.Environment(r.ID)
	trier, ok := environment.(sandboxTrier)
	if !ok || r.Sandbox == noSandbox {
		return checks
	}
	findings, err := trier.TrySandbox(ctx, m.Configured(r.ID).Config.SandboxBackend)
	return append(checks, judgeSandbox(r.ID, findings, err)...)
}

func judgeSandbox(id string, findings []machine.SandboxFinding, err error) (checks []Check) {
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return []Check{{"confinement on " + id, Warning, "not tried, as this executor cannot do that", "run this version of agent-sidecar as the executor"}}
	case err != nil:
		return []Check{{"confinement on " + id, Failed, "not tried: " + err.Error(), "check that " + id + " is still reachable, and run doctor again"}}
	}
	for _, finding := range findings {
		check := Check{"a command on " + id + " " + transport.Printable(finding.Claim), OK, cmp.Or(finding.Failure, "confirmed"), ""}
		if finding.Failure != "" {
			check.Status = Failed
			check.Fix = `use another back end there if you can. If not, set approval_policy = "untrusted" and report this`
		}
		checks = append(checks, check)
	}
	return checks
}
