package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/durable"
)

// latestVersion is that of a line which names a sandbox. The others have version 1, so that earlier releases read them.
const latestVersion = 2

func (g Grant) version() int {
	if g.Sandbox != "" {
		return latestVersion
	}
	return 1
}

// A Machine is what saved grants are bound to. Its Fingerprint changes when the
// environment is pointed somewhere else, and the grants then no longer apply.
type Machine struct {
	Environment string `json:"environment"`
	Fingerprint string `json:"fingerprint,omitzero"`
}

// A savedLine is one line of the file. Lines are only ever appended, so several
// sidecars can share it, and a link or a comment that the user adds survives.
type savedLine struct {
	Version int `json:"version"`
	Machine
	Grant
}

// LoadSaved reads a file of saved grants, which need not exist.
func LoadSaved(name string) (map[Machine][]Grant, error) {
	data, err := readLimited(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	saved := map[Machine][]Grant{}
	number := 0
	for text := range bytes.Lines(data) {
		number++
		if text = bytes.TrimSpace(text); len(text) == 0 || text[0] == '#' {
			continue
		}
		line, err := decodeSaved(text)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w; mend or delete that line", name, number, err)
		}
		if line.Version != 0 {
			saved[line.Machine] = append(saved[line.Machine], line.Grant)
		}
	}
	return saved, nil
}

// decodeSaved leaves a line of a later version unread, so that it grants nothing.
func decodeSaved(text []byte) (line savedLine, err error) {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(text, &header); err != nil || header.Version > latestVersion {
		return line, err
	}
	if err := json.Unmarshal(text, &line, json.RejectUnknownMembers(true)); err != nil {
		return line, err
	}
	subjects := slices.DeleteFunc([]int{len(line.Command), len(line.Host), len(line.Sandbox)}, func(length int) bool { return length == 0 })
	if line.Version < line.version() || line.Environment == "" || len(subjects) != 1 {
		return line, errors.New("a saved rule needs a version, an environment, and a command, a host or, from version 2, a sandbox")
	}
	return line, nil
}

// Save appends grants for one machine to a file.
func Save(name string, machine Machine, grants []Grant) error {
	old, err := readLimited(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var lines []byte
	if len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) {
		lines = append(lines, '\n')
	}
	for _, grant := range grants {
		line, err := json.Marshal(savedLine{grant.version(), machine, grant})
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	if len(old)+len(lines) > maxFileSize {
		return fmt.Errorf("%s would outgrow its limit of 1 MiB", name)
	}

	return durable.Append(name, lines)
}
