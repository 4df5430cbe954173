package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxFileSize is the most that a file of rules or of saved grants may hold.
const maxFileSize = 1 << 20

// LoadDir reads every .rules file in a folder, which need not exist.
// One broken file fails them all, since it may be the one that forbids.
func LoadDir(dir string) (Rules, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Rules{}, err
	}
	var names []string
	for _, entry := range entries {
		// Editors keep their lock and swap files under dotted names.
		if name := entry.Name(); strings.HasSuffix(name, ".rules") && !strings.HasPrefix(name, ".") {
			names = append(names, filepath.Join(dir, name))
		}
	}
	return Load(names...)
}

// Load reads the given .rules files.
func Load(names ...string) (Rules, error) {
	rules := Rules{files: names}
	for _, name := range names {
		source, err := readLimited(name)
		if err != nil {
			return Rules{}, err
		}
		if err := rules.run(name, source); err != nil {
			return Rules{}, err
		}
	}
	return rules, nil
}

// Parse reads rules from text. The name stands in errors and records.
func Parse(name, source string) (Rules, error) {
	var rules Rules
	if len(source) > maxFileSize {
		return rules, tooLarge(name)
	}
	if source == "" {
		return rules, nil
	}
	err := rules.run(name, withoutBOM([]byte(source)))
	return rules, err
}

func readLimited(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, tooLarge(name)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s is not UTF-8 text: it has NUL bytes, as UTF-16 does", name)
	}
	return withoutBOM(data), err
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

func tooLarge(name string) error { return fmt.Errorf("%s is larger than the limit of 1 MiB", name) }
