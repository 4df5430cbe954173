package secret

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// MaxFileSize is how much of a file is searched for values.
const MaxFileSize = 256 << 10

// HomeFiles hold tokens for package registries. Builds need them, so they cannot be hidden.
var HomeFiles = []string{
	".bundle/config", ".cargo/credentials", ".cargo/credentials.toml", ".config/composer/auth.json",
	".config/pip/pip.conf", ".config/pypoetry/auth.toml", ".config/uv/uv.toml", ".env", ".gem/credentials",
	".gradle/gradle.properties", ".m2/settings.xml", ".npmrc", ".pip/pip.conf", ".pypirc", ".yarnrc.yml",
}

var (
	projectFiles = []string{
		".env", ".env.*", ".env-*", "*.env", ".envrc", ".dev.vars", ".npmrc", ".pypirc", ".yarnrc.yml",
		"gradle.properties", "pip.conf",
	}
	exampleEndings = []string{".defaults", ".dist", ".example", ".sample", ".template"}
	sourceEndings  = []string{".go", ".js", ".mjs", ".py", ".ts"}
)

// HoldsSecrets reports whether files at such a path usually do.
func HoldsSecrets(file string) bool {
	name := strings.ToLower(path.Base(file))
	if ending := path.Ext(name); slices.Contains(exampleEndings, ending) || slices.Contains(sourceEndings, ending) {
		return false
	}
	return slices.ContainsFunc(projectFiles, func(pattern string) bool {
		start, end, wild := strings.Cut(pattern, "*")
		return name == pattern || wild && strings.HasPrefix(name, start) && strings.HasSuffix(name, end)
	})
}

// InVariables returns the secrets among variables of the form NAME=value.
func InVariables(variables []string) (found []Value) {
	for _, variable := range variables {
		name, text, _ := strings.Cut(variable, "=")
		found = append(found, inSetting(name, text)...)
	}
	return found
}

// setting matches a name and its value in dotenv, INI, TOML, YAML, JSON or XML.
// It is lenient: a line that a program would refuse, or a comment, holds a secret all the same.
var setting = regexp.MustCompile(`([A-Za-z_][\w.-]*)(?:>([^<\n]+)<|["']?[ \t\x{a0}]*(?:=|:[ \t])[ \t\x{a0}]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(\{?[^\s{"][^\n]*|"[^\n]*)))`)

// InFile returns the secrets in a file that HoldsSecrets, or in one of the HomeFiles.
func InFile(data []byte) (found []Value) {
	// Without its NULs, ASCII that was saved as UTF-16 reads as it does for grep -a.
	text := strings.NewReplacer("\r", "\n", "\x00", "").Replace(string(data))
	for _, match := range setting.FindAllStringSubmatch(text, -1) {
		name, unquoted := match[1], match[5]
		unquoted, _, _ = strings.Cut(strings.ReplaceAll(unquoted, "\t", " "), " #")
		value := match[2] + match[3] + match[4] + strings.TrimLeft(unquoted, `"'`)
		values := inSetting(name, value)
		if len(values) == 0 {
			// In such a file, what looks random is a secret whatever its name.
			for _, run := range randomRuns(value, 20) {
				values = append(values, Value{Name: name, Text: run})
			}
		}
		found = append(found, values...)
	}
	return found
}

// urlUser matches the user and the password of a URL. A user alone is a token, but only on the web.
var urlUser = regexp.MustCompile(`://[^\s/:@]*:([^\s/]+)@|\bhttps?://([^\s/:@]{8,})@`)

// inSetting returns the secret parts of one named value.
func inSetting(name, text string) (found []Value) {
	add := func(text string) {
		if text = strings.TrimSpace(text); literal(text) {
			found = append(found, Value{Name: name, Text: text})
		}
	}
	for _, match := range urlUser.FindAllStringSubmatch(text, -1) {
		credential := match[1] + match[2]
		add(credential)
		if decoded, err := url.PathUnescape(credential); err == nil && decoded != credential {
			add(decoded)
		}
	}
	// The rest of such a URL is no secret, and helps the model.
	if len(found) == 0 && secretName(name) {
		for line := range strings.Lines(text) {
			if !keyMarker.MatchString(line) {
				add(line)
			}
		}
	}
	return found
}
