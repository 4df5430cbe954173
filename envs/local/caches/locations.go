package caches

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"agent-sidecar/internal/machine"
)

// variables are a command's, with the names that the table of tools adds.
type variables map[string]string

func newVariables(env []string) variables {
	v := variables{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		v[name] = value
	}
	folder := func(variable, belowHome string) string {
		return string(cmp.Or(v.path(v[variable]), v.path("$HOME/"+belowHome)))
	}
	v["XDG_CACHE"], v["XDG_CONFIG"] = folder("XDG_CACHE_HOME", ".cache"), folder("XDG_CONFIG_HOME", ".config")
	v["CACHE"], v["CONFIG"], v["DATA"] = v["XDG_CACHE"], v["XDG_CONFIG"], folder("XDG_DATA_HOME", ".local/share")
	if runtime.GOOS == "darwin" {
		v["CACHE"], v["CONFIG"], v["DATA"] = folder("", "Library/Caches"), folder("", "Library/Preferences"), folder("", "Library")
	}
	return v
}

// path expands text, and returns nothing unless every variable in it is set and the result is absolute.
func (v variables) path(text string) machine.Path {
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		text = "$HOME/" + rest
	}
	complete := true
	text = os.Expand(text, func(name string) string {
		if name = strings.TrimPrefix(name, "env."); name == "user.home" { // as Maven spells them
			name = "HOME"
		}
		complete = complete && v[name] != ""
		if name == "GOPATH" {
			first, _, _ := strings.Cut(v[name], string(filepath.ListSeparator))
			return first
		}
		return v[name]
	})
	if path, err := machine.ParsePath(text); err == nil && complete {
		return path
	}
	return ""
}

// A location is one way to find a cache of the user's. It returns nothing if it does not apply.
type location func(variables) machine.Path

func (v variables) first(locations []location) machine.Path {
	for _, locate := range locations {
		if path := locate(v); path != "" {
			return path
		}
	}
	return ""
}

func at(path string) location {
	return func(v variables) machine.Path { return v.path(path) }
}

func existing(path string) location {
	return func(v variables) machine.Path {
		if found := v.path(path); exists(found) {
			return found
		}
		return ""
	}
}

func below(parents []location, name string) location {
	return func(v variables) machine.Path {
		if parent := v.first(parents); parent != "" {
			return parent.Resolve(name)
		}
		return ""
	}
}

// setting reads a line such as `key = value`, `key: value` or `key "value"`.
func setting(key string, files ...string) location {
	return inFiles(`(?m)^\x{FEFF}?[ \t]*`+key+`[ \t]*[=: ][ \t]*["']?(.*?)["']?(?:[ \t]+[#;].*)?\s*$`, files)
}

// element reads the text of an XML element.
func element(name string, files ...string) location {
	return inFiles(`(?s)<!--.*?-->|<`+name+`>\s*(.*?)\s*</`, files)
}

// property reads a Java system property from a variable.
func property(variable, name string) location {
	return func(v variables) (path machine.Path) {
		for option := range strings.FieldsSeq(v[variable]) {
			if value, ok := strings.CutPrefix(option, "-D"+name+"="); ok {
				path = v.path(value)
			}
		}
		return path
	}
}

func inFiles(pattern string, files []string) location {
	return func(v variables) machine.Path {
		for _, file := range files {
			text := readText(v.path(file))
			if text == "" {
				continue
			}
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
				if path := v.path(match[1]); path != "" {
					return path
				}
			}
		}
		return ""
	}
}

// readText returns the text of a file of the user's, or nothing.
func readText(name machine.Path) string {
	const largest = 16 << 20
	if info, err := os.Stat(string(name)); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return ""
	}
	text, _ := os.ReadFile(string(name))
	return string(text)
}

func exists(name machine.Path) bool {
	_, err := os.Stat(string(name))
	return err == nil
}
