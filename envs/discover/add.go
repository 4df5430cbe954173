package discover

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/internal/tomlfile"
)

// Add appends an entry to environments.toml in configDir, if the result is valid,
// and returns what the file then holds. Comments, line ends and links stay as they are.
func Add(configDir string, entry Entry) (*Set, error) {
	path := filepath.Join(configDir, Name)
	table, err := toml.Marshal(map[string][]Entry{"environments": {entry}})
	if err != nil {
		return nil, err
	}
	if _, err := parse(Name, table); err != nil { // before a file is made
		_, cause, _ := strings.Cut(err.Error(), ": environments") // the place is in no file
		return nil, fmt.Errorf("not added: %s", strings.TrimLeft(cause, ".: "))
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		switch inUse, err := Find(configDir); {
		case err != nil:
			return nil, err
		case inUse.InFile():
			return nil, fmt.Errorf("%s is in use, and a new %s would hide it; copy or link it there first", inUse.Source, path)
		case inUse.Source != "":
			return nil, fmt.Errorf("%s names the machines, and cannot be combined with %s; unset it first", inUse.Source, Name)
		}
	}

	if err := os.MkdirAll(configDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	old, err := io.ReadAll(io.LimitReader(file, tomlfile.MaxSize+1))
	if err != nil {
		return nil, err
	}
	set, err := parse(path, old)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(set.Remotes, func(e Entry) bool { return e.ID == entry.ID }) {
		return nil, fmt.Errorf("%s has an environment %q already; change it there", path, entry.ID)
	}

	table = following(old, table)
	if set, err = parse(path, slices.Concat(old, table)); err != nil {
		return nil, fmt.Errorf("cannot append a table to this file; add the entry by hand: %w", err)
	}
	if _, err := file.Write(table); err != nil {
		return nil, errors.Join(err, file.Truncate(int64(len(old))))
	}
	return set, file.Sync()
}

func parse(path string, text []byte) (*Set, error) {
	set := newSet(path)
	file, err := tomlfile.Parse(path, text, set)
	if err != nil {
		return nil, err
	}
	return set, set.check(file)
}

// following returns table as it should be appended to old: after a blank line, with old's line ends.
func following(old, table []byte) []byte {
	if len(old) > 0 {
		table = append([]byte("\n"), table...)
		if old[len(old)-1] != '\n' {
			table = append([]byte("\n"), table...)
		}
	}
	if bytes.Contains(old, []byte("\r\n")) {
		return bytes.ReplaceAll(table, []byte("\n"), []byte("\r\n"))
	}
	return table
}
