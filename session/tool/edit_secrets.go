package tool

import (
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/secret"
)

// planMasked plans a request against the files as the model sees them, with
// placeholders, and returns the edits with each file's secrets back in place.
func planMasked(call *Call, request patch.Request, dir machine.Path, files []machine.File) (patch.Set, error) {
	masked := slices.Clone(files)
	views, originals := map[machine.Path]secret.View{}, map[machine.Path][]byte{}
	for i, file := range files {
		if file.Kind != machine.Regular || file.Size > int64(len(file.Data)) {
			continue
		}
		text, encoding := patch.Decode(file.Data)
		call.Secrets.LearnFile(string(file.Path), text)
		view := call.Secrets.View(string(text), call.Arguments)
		if views[file.Resolved], originals[file.Resolved] = view, file.Data; view.Text != string(text) {
			masked[i].Data = encoding.Encode([]byte(view.Text))
			masked[i].Size = int64(len(masked[i].Data))
		}
	}
	if replacement, ok := request.(patch.Replacement); ok {
		replacement.Indivisible = secret.InsidePlaceholder
		request = replacement
	}
	set, err := request.Plan(dir, masked)
	if err != nil {
		return nil, err
	}
	for i, edit := range set {
		if edit.Before != nil && !edit.Before.Link {
			set[i].Before = withData(edit.Before, originals[edit.OldPath])
		}
		if edit.After != nil && !edit.After.Link {
			text, encoding := patch.Decode(edit.After.Data)
			restored, err := call.Secrets.Restore(views[edit.OldPath], string(text))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", edit.NewPath.RelativeTo(dir), err)
			}
			set[i].After = withData(edit.After, encoding.Encode([]byte(restored)))
		}
	}
	return set, nil
}

func withData(content *machine.Content, data []byte) *machine.Content {
	changed := *content
	changed.Data = data
	return &changed
}
