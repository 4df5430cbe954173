package secret

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agent-sidecar/internal/lazy"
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
	keyFiles       = []string{"*.key", "*.p8", "*.pem", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"}
	exampleEndings = []string{".defaults", ".dist", ".example", ".sample", ".template"}
	sourceEndings  = []string{".go", ".js", ".mjs", ".py", ".ts"}
)

// HoldsSecrets reports whether files at such a path usually do.
func HoldsSecrets(file string) bool {
	if ending := strings.ToLower(path.Ext(file)); slices.Contains(exampleEndings, ending) || slices.Contains(sourceEndings, ending) {
		return false
	}
	return named(file, projectFiles) || named(file, keyFiles)
}

// IsKeyFile reports whether a file that HoldsSecrets has keys in it, and not settings.
func IsKeyFile(file string) bool { return named(file, keyFiles) && !named(file, projectFiles) }

func named(file string, patterns []string) bool {
	name := strings.ToLower(path.Base(file))
	return slices.ContainsFunc(patterns, func(pattern string) bool {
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

var (
	// setting matches a name and its value in dotenv, INI, TOML, YAML, JSON or XML.
	// It is lenient: a line that a program would refuse, or a comment, holds a secret all the same.
	setting = lazy.Regexp(`([A-Za-z_][\w.-]*)(?:>([^<\n]+)<|["']?[ \t\x{a0}]*(?:=|:[ \t])[ \t\x{a0}]*` +
		`(?:"((?:[^"\\]|\\.)*)"|'((?:'\\''|''|\\'\S|[^'])*)'|(\{?[^\s{"][^\n]*|"[^\n]*)))`)
	uuid = lazy.Regexp(`(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)
)

// InFile returns the secrets in a file that HoldsSecrets, or in one of the HomeFiles.
func InFile(file string, data []byte) (found []Value) {
	// A value beyond ASCII differs as a program decodes it, as it is stored, and as a terminal shows that.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	// Without its NULs, ASCII that was saved as UTF-16 reads as it does for grep -a.
	plain := strings.NewReplacer("\r", "\n", "\x00", "").Replace
	for _, text := range slices.Compact([]string{plain(string(decoded)), plain(string(data)), plain(strings.ToValidUTF8(string(data), "\uFFFD"))}) {
		found = append(found, inText(file, text)...)
	}
	return found
}

func inText(file, text string) (found []Value) {
	if IsKeyFile(file) {
		return inKeyFile(text)
	}
	for _, match := range setting().FindAllStringSubmatch(text, -1) {
		name, unquoted := match[1], match[5]
		unquoted, _, _ = strings.Cut(strings.ReplaceAll(unquoted, "\t", " "), " #")
		value := match[2] + match[3] + match[4] + strings.TrimLeft(unquoted, `"'`)
		values := inSetting(name, value)
		if len(values) == 0 && literal(value) {
			// In such a file, what looks random is a secret whatever its name.
			values = valuesOf(name, append(randomRuns(value, 20), uuid().FindAllString(value, -1)...)...)
		}
		found = append(found, values...)
	}
	return found
}

// inKeyFile returns the lines of private keys, which do not show what they are
// when they are printed alone. Rails keeps a bare key in such a file.
func inKeyFile(text string) (found []Value) {
	const name, shortest = "PRIVATE_KEY", 16
	if bare := strings.TrimSpace(text); leading(bare, inQuotes) == len(bare) && len(randomRuns(bare, shortest)) > 0 {
		return valuesOf(name, bare)
	}
	for _, line := range privateKeyLines(text) {
		if line.end-line.start >= shortest {
			found = append(found, Value{Name: name, Text: text[line.start:line.end]})
		}
	}
	return found
}

var (
	// webUser matches a URL's user without a password, which is a token.
	webUser = lazy.Regexp(`\bhttps?://([^\s/:@]{8,})@`)
	// parameter matches a setting inside a value, as in a query or a connection string.
	parameter = lazy.Regexp(`[;&? ]([\w.-]+)=([^;&\s]+)`)
)

// inSetting returns the secret parts of one named value.
func inSetting(name, text string) (found []Value) {
	for _, s := range urlPasswords(text) {
		found = append(found, valuesOf(name, text[s.start:s.end])...)
	}
	for _, match := range webUser().FindAllStringSubmatch(text, -1) {
		found = append(found, valuesOf(name, match[1])...)
	}
	for _, match := range parameter().FindAllStringSubmatch(text, -1) {
		if givesSecret(match[1], match[2]) {
			found = append(found, valuesOf(match[1], match[2])...)
		}
	}
	// The rest of an address is no secret, and helps the model.
	switch {
	case !givesSecret(name, text), kindOf(name) == ambiguousName && len(found) > 0:
		return found
	case strings.Contains(text, "://"):
		return append(found, valuesOf(name, randomRuns(text, 10)...)...)
	}
	for line := range strings.Lines(text) {
		if !keyMarker().MatchString(line) {
			found = append(found, valuesOf(name, line)...)
		}
	}
	return found
}

func givesSecret(name, text string) bool {
	kind := kindOf(name)
	return kind == secretName || kind == ambiguousName && !wordLike(strings.TrimSpace(text))
}

var (
	unescape = strings.NewReplacer(`'\''`, `'`, `''`, `'`, `\'`, `'`, `\"`, `"`, `\\`, `\`, `\$`, `$`)
	// escapes are those of JSON, of Python and JavaScript, and of a shell's two kinds of quotes.
	escapes = []*strings.Replacer{
		strings.NewReplacer(`\`, `\\`, `"`, `\"`),
		strings.NewReplacer(`\`, `\\`, `'`, `\'`),
		strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`"),
		strings.NewReplacer(`'`, `'\''`),
	}
)

// valuesOf returns each text that could be a secret, in the spellings that programs print.
func valuesOf(name string, texts ...string) (values []Value) {
	for _, text := range texts {
		if text = strings.TrimSpace(text); !literal(text) {
			continue
		}
		decoded, _ := url.PathUnescape(text)
		var spellings []string
		for _, plain := range []string{text, unescape.Replace(text), decoded} {
			spellings = append(spellings, plain)
			for _, escape := range escapes {
				spellings = append(spellings, escape.Replace(plain))
			}
		}
		slices.Sort(spellings)
		for _, spelling := range slices.Compact(spellings) {
			if spelling != "" {
				values = append(values, Value{Name: name, Text: spelling})
			}
		}
	}
	return values
}
