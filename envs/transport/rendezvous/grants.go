package rendezvous

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/tomlfile"
)

const minTokenLength = 16

// The two roles. No token has both, so a client cannot pose as an executor.
const (
	ExecutorRole = "executor"
	ClientRole   = "client"
)

// A Grant is what the bearer of one token may do.
type Grant struct {
	Role         string   `toml:"role"`
	Environments []string `toml:"environments"` // ids or globs
	Token        string   `toml:"token"`
	TokenFile    string   `toml:"token_file"`
}

func (g *Grant) covers(role, environmentID string) bool {
	return g.Role == role && slices.ContainsFunc(g.Environments, func(glob string) bool {
		matched, _ := path.Match(glob, environmentID)
		return matched
	})
}

// ReadGrants reads a file of [[tokens]] tables.
func ReadGrants(name string) ([]Grant, error) {
	var doc struct {
		Version int     `toml:"version"`
		Tokens  []Grant `toml:"tokens"`
	}
	file, err := tomlfile.Read(name, &doc)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(file.At("version").OneOf("1"), file.Strict()); err != nil {
		return nil, err
	}
	if len(doc.Tokens) == 0 {
		return nil, file.Errorf("has no [[tokens]] table")
	}
	seen := map[string]bool{}
	for i := range doc.Tokens {
		grant, table := &doc.Tokens[i], file.At("tokens").Item(i)
		if err := grant.check(file, table); err != nil {
			return nil, err
		}
		if seen[grant.Token] {
			return nil, table.Errorf("this token is used twice; executors and clients need different ones")
		}
		seen[grant.Token] = true
	}
	return doc.Tokens, nil
}

func (g *Grant) check(file *tomlfile.File, table *tomlfile.Key) error {
	switch {
	case g.Role != ExecutorRole && g.Role != ClientRole:
		return table.At("role").Errorf("must be %s or %s", ExecutorRole, ClientRole)
	case len(g.Environments) == 0:
		return table.At("environments").Errorf("must list the ids that the token is for")
	case (g.Token == "") == (g.TokenFile == ""):
		return table.Errorf("needs exactly one of token and token_file")
	}
	for _, glob := range table.At("environments").Children() {
		if _, err := path.Match(glob.Text(), ""); err != nil {
			return glob.Wrap(err)
		}
	}
	if g.TokenFile != "" {
		name, err := file.LocalPath(g.TokenFile)
		if err == nil {
			g.Token, err = transport.ReadToken(name)
		}
		if err != nil {
			return table.At("token_file").Wrap(err)
		}
	}
	if g.Token = strings.TrimSpace(g.Token); len(g.Token) < minTokenLength {
		return table.Errorf("a token needs at least %d characters; `openssl rand -hex 32` makes one", minTokenLength)
	}
	return nil
}
