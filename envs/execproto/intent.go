package execproto

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// intent is a Profile as Codex's exec-server protocol spells it.
type intent struct {
	Permissions    permissions    `json:"permissions"`
	Cwd            machine.Path   `json:"cwd,omitzero"`
	WorkspaceRoots []machine.Path `json:"workspaceRoots"`
	PolicyContext  *struct {
		Cwd            machine.Path   `json:"cwd,omitzero"`
		WorkspaceRoots []machine.Path `json:"workspaceRoots"`
	} `json:"policyContext,omitzero"`
	WindowsSandboxLevel string `json:"windowsSandboxLevel"`
	UseLegacyLandlock   bool   `json:"useLegacyLandlock"`

	// Extra is ours. An executor that ignores it gives a command less, provided
	// that the Profile was made [sandbox.Profile.Plain] for it.
	Extra struct {
		Caches  bool   `json:"caches,omitzero"`
		Proxy   bool   `json:"proxy,omitzero"`
		Backend string `json:"backend,omitzero"`
		Thread  string `json:"thread,omitzero"`

		Home            machine.Path `json:"home,omitzero"`
		DefaultRoot     machine.Path `json:"defaultRoot,omitzero"`
		HideCredentials bool         `json:"hideCredentials,omitzero"`
		AllowRead       []string     `json:"allowRead,omitempty"`
	} `json:"agentSidecar,omitzero"`
}

type permissions struct {
	Type       string `json:"type"`
	Network    string `json:"network"`
	FileSystem struct {
		Type    string  `json:"type"`
		Entries []entry `json:"entries"`
	} `json:"file_system"`
}

type entry struct {
	Path        place  `json:"path"`
	Access      string `json:"access"`
	WhenMissing string `json:"missing_path_behavior,omitzero"`
}

type place struct {
	Type    string       `json:"type"`
	Path    machine.Path `json:"path,omitzero"`
	Pattern string       `json:"pattern,omitzero"`
	Value   special      `json:"value,omitzero"`
}

type special struct {
	Kind    string `json:"kind"`
	Subpath string `json:"subpath,omitzero"`
}

// EncodeIntent returns the "sandbox" member of an exec-server request.
func EncodeIntent(p sandbox.Profile) (jsontext.Value, error) {
	if !p.Confines() {
		return jsontext.Value("null"), nil
	}
	entries := []entry{{Path: place{Type: "special", Value: special{Kind: "root"}}, Access: "read"}}
	for _, dir := range p.Writable {
		entries = append(entries, entry{Path: place{Type: "path", Path: dir}, Access: "write"})
	}
	for _, dir := range p.ReadOnly {
		entries = append(entries, entry{Path: place{Type: "path", Path: dir}, Access: "read", WhenMissing: "skip"})
	}
	for _, glob := range p.DenyRead {
		// JSON cannot carry a folder's name that is not UTF-8. A star in its place hides no less.
		where := place{Type: "glob_pattern", Pattern: strings.ToValidUTF8(glob, "*")}
		if fixed, pattern := sandbox.SplitGlob(glob); pattern == "" {
			where = place{Type: "path", Path: fixed}
		}
		entries = append(entries, entry{Path: where, Access: "deny"})
	}
	for _, store := range p.HiddenStores() {
		entries = append(entries, entry{Path: place{Type: "path", Path: store}, Access: "deny"})
	}

	in := intent{Cwd: p.Cwd, WindowsSandboxLevel: "disabled"}
	in.Permissions = permissions{Type: "managed", Network: "restricted"}
	in.Permissions.FileSystem.Type, in.Permissions.FileSystem.Entries = "restricted", entries
	if p.Network == sandbox.Open {
		in.Permissions.Network = "enabled"
	}
	in.Extra.Caches, in.Extra.Proxy, in.Extra.Backend = p.Caches, p.Network == sandbox.Proxied, p.Backend
	in.Extra.Home, in.Extra.DefaultRoot, in.Extra.Thread = p.Home, p.DefaultRoot, p.Thread
	in.Extra.HideCredentials, in.Extra.AllowRead = p.HideCredentials, p.AllowRead
	return json.Marshal(in)
}

// DecodeIntent reads the "sandbox" member of a request to this machine. Absent,
// null or disabled, it gives the Unconfined one. What it cannot enforce is an error.
func DecodeIntent(raw jsontext.Value) (sandbox.Profile, error) {
	if len(raw) == 0 || raw.Kind() == 'n' {
		return sandbox.Unconfined(), nil
	}
	var in intent
	if err := json.Unmarshal(raw, &in); err != nil {
		return sandbox.Profile{}, fmt.Errorf("sandbox: %w", err)
	}
	p, err := in.profile()
	if err != nil {
		return sandbox.Profile{}, fmt.Errorf("sandbox: %w", err)
	}
	return p, nil
}

func (in intent) profile() (sandbox.Profile, error) {
	switch in.Permissions.Type {
	case "disabled", "external":
		return sandbox.Unconfined(), nil
	case "managed":
	default:
		return sandbox.Profile{}, fmt.Errorf("unknown permissions type %q", in.Permissions.Type)
	}
	if in.PolicyContext != nil {
		in.Cwd, in.WorkspaceRoots = in.PolicyContext.Cwd, in.PolicyContext.WorkspaceRoots
	}

	p := sandbox.Profile{
		Cwd: in.Cwd, Home: in.Extra.Home, DefaultRoot: in.Extra.DefaultRoot, Caches: in.Extra.Caches, Backend: in.Extra.Backend,
		HideCredentials: in.Extra.HideCredentials, AllowRead: in.Extra.AllowRead, Thread: in.Extra.Thread,
	}
	if p.HideCredentials && p.Home == "" {
		return sandbox.Profile{}, errors.New("hideCredentials needs a home")
	}
	switch network := in.Permissions.Network; {
	case network == "enabled":
		p.Network = sandbox.Open
	case network != "restricted":
		return sandbox.Profile{}, fmt.Errorf("unknown network setting %q", network)
	case in.Extra.Proxy:
		p.Network = sandbox.Proxied
	}

	switch kind := in.Permissions.FileSystem.Type; kind {
	case "unrestricted":
		p.Writable = []machine.Path{"/"}
		return p, nil
	case "restricted":
		err := in.addEntries(&p)
		return p, err
	default:
		return sandbox.Profile{}, fmt.Errorf("unknown file system type %q", kind)
	}
}

func (in intent) addEntries(p *sandbox.Profile) error {
	readsRoot := false
	for _, e := range in.Permissions.FileSystem.Entries {
		denies := e.Access == "deny" || e.Access == "none"
		if denies && e.Path.Type == "glob_pattern" {
			if err := sandbox.ValidateDenyRead([]string{e.Path.Pattern}); err != nil {
				return err
			}
			p.DenyRead = append(p.DenyRead, sandbox.AnchorGlob(e.Path.Pattern, in.Cwd, machine.Path(os.Getenv("HOME"))))
			continue
		}
		paths, err := in.locate(e.Path)
		if err != nil {
			return err
		}
		for _, name := range paths {
			readsRoot = readsRoot || name == "/"
			switch {
			case denies:
				p.DenyRead = append(p.DenyRead, sandbox.QuoteGlob(name))
			case e.Access == "write":
				p.Writable = append(p.Writable, name)
			case e.Access != "read":
				return fmt.Errorf("unknown access %q", e.Access)
			case name != "/":
				p.ReadOnly = append(p.ReadOnly, name)
			}
		}
	}
	if !readsRoot {
		return errors.New("a profile that cannot read the root folder is not supported")
	}
	return nil
}

func (in intent) locate(where place) (paths []machine.Path, err error) {
	if where.Type == "path" && where.Path != "" {
		return []machine.Path{where.Path}, nil
	}
	if where.Type != "special" {
		return nil, fmt.Errorf("unusable path of type %q", where.Type)
	}
	switch where.Value.Kind {
	case "root":
		paths = append(paths, "/")
	case "slash_tmp":
		paths = append(paths, "/tmp")
	case "tmpdir":
		if dir := os.Getenv("TMPDIR"); path.IsAbs(dir) {
			paths = append(paths, machine.Path(path.Clean(dir)))
		}
	case "project_roots":
		for _, root := range in.WorkspaceRoots {
			paths = append(paths, root.Resolve(where.Value.Subpath))
		}
	default:
		return nil, fmt.Errorf("unknown special path %q", where.Value.Kind)
	}
	return paths, nil
}
