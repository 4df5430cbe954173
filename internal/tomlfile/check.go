package tomlfile

import (
	"encoding"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Fits returns an error unless k could be decoded, with no unknown key, into a
// value of example's type. It is for a field of type any, which has several forms.
func (k *Key) Fits(example any) error {
	var f File
	if err := f.check(k, reflect.TypeOf(example)); err != nil {
		return err
	}
	return f.Strict()
}

// check compares a key with the type that it will be decoded into. It collects
// unknown keys, and words a mismatch in the user's terms rather than Go's.
func (f *File) check(k *Key, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return nil
	}
	if want := kindFor(t); k.kind != want && (want != unstable.Float || k.kind != unstable.Integer) {
		if want == unstable.Array && k.kind == unstable.Table {
			return k.Errorf("want a list, not a table; each entry begins with [[%s]]", k)
		}
		return k.Errorf("want %s, not %s", describe(want), describe(k.kind))
	}
	if k.kind != unstable.Table && k.kind != unstable.Array && len(k.children) > 0 {
		return k.children[0].Errorf("%s is already %s", k, describe(k.kind))
	}

	if t.Kind() != reflect.Struct {
		for _, child := range k.children {
			if err := f.check(child, t.Elem()); err != nil {
				return err
			}
		}
		return nil
	}
	names, types := fields(t)
	k.accepted = names
	for _, child := range k.children {
		i := slices.Index(names, child.name)
		if i < 0 {
			f.Unknown = append(f.Unknown, child)
		} else if err := f.check(child, types[i]); err != nil {
			return err
		}
	}
	return nil
}

// fields returns the keys that a struct accepts, its embedded structs' included.
func fields(t reflect.Type) (names []string, types []reflect.Type) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			moreNames, moreTypes := fields(field.Type)
			names, types = append(names, moreNames...), append(types, moreTypes...)
		case name != "" && name != "-":
			names, types = append(names, name), append(types, field.Type)
		}
	}
	return names, types
}

func kindFor(t reflect.Type) unstable.Kind {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return unstable.Table
	case reflect.Slice, reflect.Array:
		return unstable.Array
	case reflect.String:
		return unstable.String
	case reflect.Bool:
		return unstable.Bool
	case reflect.Float32, reflect.Float64:
		return unstable.Float
	default:
		return unstable.Integer
	}
}

func describe(kind unstable.Kind) string {
	switch kind {
	case unstable.Table:
		return "a table"
	case unstable.Array:
		return "a list"
	case unstable.String:
		return "a string"
	case unstable.Bool:
		return "a boolean"
	case unstable.Float:
		return "a number"
	case unstable.Integer:
		return "a whole number"
	default:
		return "a date or time"
	}
}
