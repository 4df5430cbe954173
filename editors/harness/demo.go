package harness

import (
	_ "embed"

	"agent-sidecar/internal/tomlfile"
)

// DemoText is the source of the built-in scenario.
//
//go:embed demo.toml
var DemoText string

// Demo returns the built-in scenario.
func Demo() (s *Scenario, err error) {
	s = new(Scenario)
	if s.file, err = tomlfile.Parse("demo.toml", []byte(DemoText), s); err != nil {
		return nil, err
	}
	return s, s.validate()
}
