package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/model"
)

// Load reads config.toml and hooks.json. Without them, it returns the defaults.
func Load(dirs Dirs) (*Config, error) {
	c := &Config{
		ApprovalPolicy:     "on-request",
		SandboxMode:        sandbox.WorkspaceWrite,
		EnvPolicy:          machine.EnvPolicy{Inherit: "all"},
		ProjectDocMaxBytes: 32 << 10,
		UndoBudgetMB:       1024,
		CredentialStore:    credential.Auto,
		WebFetch:           true,
		Agents:             Agents{MaxThreads: 8},
	}
	if err := c.readHooksFile(dirs); err != nil {
		return nil, err
	}
	file, err := tomlfile.Read(dirs.File(), c)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return nil, err
	}
	for _, step := range []func(*tomlfile.File) error{
		c.ignoreCodexKeys,
		c.readApprovalPolicy,
		c.checkPolicy,
		c.readWebSearch,
		c.checkModels,
		c.expandModelShorthands,
		c.checkMCPServers,
		c.checkSkills,
		c.readHooksTable,
	} {
		if err := step(file); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Catalog returns the providers with their keys. A store that cannot be read only adds
// to the Warnings, since a variable may hold the key.
func (c *Config) Catalog(store *credential.Store) *model.Catalog {
	stored, err := store.Read()
	if err != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("no stored key or sign-in is used: %v", err))
	}
	return model.NewCatalog(c.Providers, c.Models, os.Getenv).WithStored(stored)
}

func (c *Config) checkPolicy(file *tomlfile.File) error {
	access := file.At("sandbox_workspace_write", "network_access")
	if access.Present() {
		if file.At("network", "enabled").Present() && c.Network.Enabled != c.WorkspaceWrite.NetworkAccess {
			return access.Errorf("contradicts network.enabled; keep one of them")
		}
		c.Network.Enabled = c.WorkspaceWrite.NetworkAccess
	}

	for i, root := range c.WorkspaceWrite.WritableRoots {
		key := file.At("sandbox_workspace_write", "writable_roots").Item(i)
		root, err := home.Expand(root)
		if err != nil {
			return key.Errorf("%w", err)
		}
		if !filepath.IsAbs(root) {
			return key.Errorf("%q must begin with / or ~/", root)
		}
		c.WorkspaceWrite.WritableRoots[i] = filepath.Clean(root)
	}

	return cmp.Or(
		file.At("sandbox_mode").Wrap(c.SandboxMode.Validate()),
		file.At("deny_read").Wrap(sandbox.ValidateDenyRead(c.DenyRead)),
		file.At("allow_read").Wrap(sandbox.ValidateAllowRead(c.AllowRead)),
		file.At("accept_weaker_sandbox").Wrap(sandbox.ValidateWeaker(c.WeakerSandboxes)),
		file.At("network", "allow").Wrap(c.Network.Validate()),
		file.At("shell_environment_policy", "inherit").OneOf("all", "core", "none"),
		file.At("credential_store").OneOf(string(credential.Auto), string(credential.Keyring), string(credential.File)),
		notNegative(file.At("project_doc_max_bytes")),
		notNegative(file.At("undo_budget_mb")),
	)
}

func (c *Config) checkModels(file *tomlfile.File) error {
	for _, provider := range file.At("model_providers").Children() {
		if err := cmp.Or(
			httpURL(provider.At("base_url")),
			provider.At("wire_api").OneOf(model.Responses, model.Chat, model.Anthropic),
			provider.Wrap(c.Providers[provider.Name()].Validate()),
		); err != nil {
			return err
		}
	}
	for _, info := range file.At("models").Children() {
		if err := c.Models[info.Name()].Validate(); err != nil {
			return info.Wrap(err)
		}
	}
	return nil
}

func httpURL(key *tomlfile.Key) error {
	if u, err := url.Parse(strings.TrimSpace(key.Text())); key.Present() && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return key.Errorf("must be an address such as https://example.com/v1")
	}
	return nil
}

func notNegative(key *tomlfile.Key) error {
	if n, err := strconv.ParseFloat(key.Text(), 64); err == nil && n < 0 {
		return key.Errorf("must not be negative")
	}
	return nil
}
