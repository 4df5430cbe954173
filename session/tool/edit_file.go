package tool

import (
	"context"
	_ "embed"
	"strings"

	"agent-sidecar/internal/patch"
)

//go:embed edit_file.md
var editFileDescription string

type editFileParams struct {
	Path          string `json:"path"                    jsonschema:"The file, from that machine's cwd."`
	Old           string `json:"old_string"              jsonschema:"The exact text to replace. Empty to create the file."`
	New           string `json:"new_string"`
	All           bool   `json:"replace_all,omitzero"`
	EnvironmentID string `json:"environment_id,omitzero"`
}

func editFile() *Tool {
	t := define("edit_file", editFileDescription, func(ctx context.Context, call *Call, p editFileParams) (Plan, error) {
		place, err := call.Step.Place(ctx, p.EnvironmentID)
		if err != nil {
			return Plan{}, err
		}
		if strings.HasPrefix(p.Path, "~/") {
			p.Path = string(place.Resolve(p.Path))
		}
		return planEdit(ctx, call, place, place.Cwd, patch.Replacement{Path: p.Path, Old: p.Old, New: p.New, All: p.All}, func(report string) string { return report })
	})
	t.Alone = always
	return t
}
