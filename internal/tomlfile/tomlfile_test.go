package tomlfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

type document struct {
	Title   string            `toml:"title"`
	Timeout float64           `toml:"timeout_sec"`
	Labels  map[string]string `toml:"labels"`
	Free    any               `toml:"free"`
	Hosts   []struct {
		Name string `toml:"name"`
		Auth struct {
			User string `toml:"user"`
		} `toml:"auth"`
	} `toml:"hosts"`
}

const clean = `# a comment
title = """
one
two"""
timeout_sec = 3

[[hosts]]
name = "a"

[[hosts]]
name = "b"
[hosts.auth]
user = "me"
`

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	var want document
	_, err := Parse("f.toml", []byte(clean), &want)
	require.NoError(t, err)
	require.Equal(t, "one\ntwo", want.Title)

	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"no final newline": strings.TrimSpace(clean),
		"tabs":             strings.ReplaceAll(clean, " = ", "\t=\t"),
	} {
		t.Run(name, func(t *testing.T) {
			var got document
			file, err := Parse("f.toml", []byte(text), &got)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.EqualError(t, file.At("hosts").Item(1).At("auth", "user").Errorf("no"), "f.toml:13: hosts.auth.user: no")
			assert.EqualError(t, file.At("hosts").Item(0).At("auth").Errorf("missing"), "f.toml:7: hosts.auth: missing")
		})
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\ntitel = 'x'":                          `f.toml:2: titel: unknown key; did you mean "title"?`,
		"Title = 'x'":                            `f.toml:1: Title: unknown key; did you mean "title"?`,
		"timeout-sec = 1":                        `did you mean "timeout_sec"?`,
		"hosts = [\n{name='a'},\n{namr='b'}]":    `f.toml:3: hosts.namr: unknown key; did you mean "name"?`,
		"[[hosts]]\ntitle = 'x'":                 "f.toml:2: hosts.title: unknown key here; it belongs at the top of the file",
		"[[hosts]]\nzebra = 1":                   "f.toml:2: hosts.zebra: unknown key; the keys here are name, auth",
		"[hosts]\nname = 'a'":                    "f.toml:1: hosts: want a list, not a table; each entry begins with [[hosts]]",
		"\n\ntitle = 1":                          "f.toml:3: title: want a string, not a whole number",
		"[labels]\na = true":                     "f.toml:2: labels.a: want a string, not a boolean",
		"title = 'a'\ntitle.x = 'b'":             "f.toml:2: title.x: ",
		"title = 'a'\ntitle = 'b'":               "f.toml:2: title: ",
		"\ntitle = 'open":                        "f.toml:2: ",
		"title =\u00a0'x'":                       "f.toml:1: unexpected character U+00A0; TOML needs plain spaces and straight quotes",
		"title = \u201cx\u201d":                  "f.toml:1: unexpected character U+201C",
		"title = gpt":                            `f.toml:1: add quotes around the value, as in title = "…"`,
		"\ntitle=4o-mini # mine":                 `f.toml:2: add quotes around the value, as in title = "…"`,
		"title = two words":                      `f.toml:1: add quotes around the value, as in title = "…"`,
		"\ntitle =":                              "f.toml:2: ",
		"\xff\xfet\x00":                          "f.toml is saved as UTF-16",
		strings.Repeat("#", MaxSize+1):           "f.toml is larger than the limit of 1 MiB",
		"free" + strings.Repeat(".a", 99) + "=1": "f.toml:1: nested deeper than the limit of 64",
	} {
		file, err := Parse("f.toml", []byte(text), new(document))
		if err == nil {
			err = file.Strict()
		}
		assert.ErrorContains(t, err, want)
	}
}

func TestLinksAreFollowedAndADanglingOneIsNotAMissingFile(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"dotfiles/real.toml": "title = 'linked'"})
	link := filepath.Join(dir, "link.toml")

	var got document
	_, err := Read(link, &got)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.Symlink("dotfiles/real.toml", link))
	_, err = Read(link, &got)
	require.NoError(t, err)
	assert.Equal(t, "linked", got.Title)

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "dotfiles")))
	_, err = Read(link, &got)
	require.ErrorContains(t, err, "is a link to dotfiles/real.toml, which does not exist")
	assert.NotErrorIs(t, err, fs.ErrNotExist)
}

func TestLocalPath(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	file, err := Parse("/etc/app/f.toml", nil, new(document))
	require.NoError(t, err)
	for path, want := range map[string]string{"~": "/home/me", "~/a b": "/home/me/a b", "/x/": "/x", "sub": "/etc/app/sub"} {
		got, err := file.LocalPath(path)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestTooManyKeysAreRefused(t *testing.T) {
	var text []byte
	for i := range maxKeys + 1 {
		text = fmt.Appendf(text, "key%d = 1\n", i)
	}
	_, err := Parse("f.toml", text, new(document))
	assert.EqualError(t, err, "f.toml:10001: more keys than the limit of 10000")
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add("hosts = [{auth.user = 'a'}]\nfree = [[1], {a = 1979-05-27}]")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse("f.toml", []byte(text), new(document))
		if err == nil {
			err = file.Strict()
		}
		if err != nil {
			require.Regexp(t, `^f\.toml(:\d+:| is) `, err.Error())
		}
	})
}
