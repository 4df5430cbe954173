// Package credential keeps the keys of model providers and the tokens of MCP servers, for every client.
//
// They are in one file that only its owner can read. Where the system has a keyring, each is encrypted
// with a key that the keyring holds. So tokens of any length fit, sidecars can take turns to
// refresh one, and the keyring is asked once in a process, and only when a secret is needed.
package credential

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/durable"
)

const formatVersion = 1

// A Kind says what a Credential opens.
type Kind string

// The kinds, as the file spells them.
const (
	Provider  Kind = "provider"
	MCPServer Kind = "mcp"
)

// An ID names a Credential. It has the address that this was given for, so a
// name that is pointed elsewhere does not take the secret along.
type ID struct {
	Kind    Kind   `json:"kind"`
	Name    string `json:"name"`
	Address string `json:"address"`
}

// A Credential is a provider's key, or an access token with the means to renew it.
type Credential struct {
	Token string `json:"token,omitzero"`

	Expiry       time.Time `json:"expiry,omitzero"`
	RefreshToken string    `json:"refreshToken,omitzero"`
	TokenURL     string    `json:"tokenUrl,omitzero"`
	RevokeURL    string    `json:"revokeUrl,omitzero"`
	Resource     string    `json:"resource,omitzero"`
	ClientID     string    `json:"clientId,omitzero"`
	ClientSecret string    `json:"clientSecret,omitzero"`
	AuthStyle    int       `json:"authStyle,omitzero"` // an oauth2.AuthStyle
	// Scopes are those to ask for at the next sign-in, beside what the server then demands.
	Scopes []string `json:"scopes,omitempty"`
}

// Secrets returns the values that must be masked.
func (c Credential) Secrets() []string {
	return slices.DeleteFunc([]string{c.Token, c.RefreshToken, c.ClientSecret}, func(value string) bool { return value == "" })
}

// A Place is where the user wants new credentials: credential_store in config.toml.
type Place string

// Auto is the keyring if that answers, and otherwise the file.
const (
	Auto    Place = "auto"
	Keyring Place = "keyring"
	File    Place = "file"
)

type contents struct {
	Version int     `json:"version"`
	Entries []entry `json:"credentials"`
}

// An entry has Plain, or else Sealed and the name of its key in the keyring.
type entry struct {
	ID
	Plain   Credential `json:"plain,omitzero"`
	Sealed  []byte     `json:"sealed,omitzero"`
	KeyName string     `json:"keyringItem,omitzero"`
}

// A Store is safe for concurrent use, also beside other processes.
type Store struct {
	path string
	keys sealingKeys
}

// NewStore returns the one in a state folder. It reads nothing yet.
func NewStore(stateDir string) *Store {
	return &Store{path: filepath.Join(stateDir, "credentials.json")}
}

// Path is that of the file.
func (s *Store) Path() string { return s.path }

// A Snapshot is a Store as it was read. The zero Snapshot is empty.
type Snapshot struct {
	store   *Store
	entries []entry
}

// Read does not ask the keyring.
func (s *Store) Read() (Snapshot, error) {
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return Snapshot{store: s}, nil
	} else if err != nil {
		return Snapshot{}, err
	}
	var c contents
	switch err := json.Unmarshal(data, &c); {
	case c.Version > formatVersion:
		return Snapshot{}, fmt.Errorf("%s was written by a later release; update agent-sidecar", s.path)
	case err != nil || c.Version != formatVersion: // the decoder's words may quote a secret
		return Snapshot{}, fmt.Errorf("%s is damaged; remove it, and log in again", s.path)
	}
	return Snapshot{s, c.Entries}, nil
}

// IDs lists those of one kind.
func (s Snapshot) IDs(kind Kind) (ids []ID) {
	for _, e := range s.entries {
		if e.Kind == kind {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

func (s Snapshot) index(id ID) int {
	return slices.IndexFunc(s.entries, func(e entry) bool { return e.ID == id })
}

// Get returns the zero Credential if there is none. It may wait for the user to unlock the keyring.
func (s Snapshot) Get(id ID) (Credential, error) {
	if i := s.index(id); i >= 0 {
		return s.store.keys.open(s.entries[i])
	}
	return Credential{}, nil
}

// HasKey reports whether a provider has one for an address.
func (s Snapshot) HasKey(provider, address string) bool {
	return s.index(ID{Provider, provider, address}) >= 0
}

// Key is Get for a provider.
func (s Snapshot) Key(provider, address string) (string, error) {
	found, err := s.Get(ID{Provider, provider, address})
	return found.Token, err
}

// Secrets returns all that can be had without asking the keyring. The rest is not readable in the file either.
func (s Snapshot) Secrets() (secrets []string) {
	for _, e := range s.entries {
		if e.KeyName == "" || s.store.keys.has(e.KeyName) {
			found, _ := s.store.keys.open(e) // its use reports the damage
			secrets = append(secrets, found.Secrets()...)
		}
	}
	return secrets
}

// Put stores a Credential in place of any with that ID, and returns where.
func (s *Store) Put(id ID, c Credential, wanted Place) (Place, error) {
	place := File
	err := s.edit(func(now *Snapshot) error {
		var keyName string
		if wanted != File {
			var err error
			if keyName, err = s.keys.provide(now.entries); err == nil {
				place = Keyring
			} else if wanted == Keyring {
				return fmt.Errorf("credential_store is %q, but %w", wanted, err)
			}
		}
		sealed, err := s.keys.seal(id, c, keyName)
		now.entries = append(slices.DeleteFunc(now.entries, func(e entry) bool { return e.ID == id }), sealed)
		return err
	})
	return place, err
}

// Change has a function alter a stored Credential, while no other process can. It does nothing if there is none.
func (s *Store) Change(id ID, change func(*Credential) error) (changed Credential, _ error) {
	err := s.edit(func(now *Snapshot) (err error) {
		i := now.index(id)
		if i < 0 {
			return nil
		}
		if changed, err = now.Get(id); err == nil {
			err = change(&changed)
		}
		if err == nil {
			now.entries[i], err = s.keys.seal(id, changed, now.entries[i].KeyName)
		}
		return err
	})
	return changed, err
}

// Forget removes the credentials of one kind with a name, at any address, or for "" all of that kind. It returns their IDs.
func (s *Store) Forget(kind Kind, name string) (forgotten []ID, _ error) {
	err := s.edit(func(now *Snapshot) error {
		now.entries = slices.DeleteFunc(now.entries, func(e entry) bool {
			chosen := e.Kind == kind && (name == "" || e.Name == name)
			if chosen {
				forgotten = append(forgotten, e.ID)
			}
			return chosen
		})
		return nil
	})
	return forgotten, err
}

func (s *Store) edit(change func(*Snapshot) error) error {
	if err := durable.MkdirAll(filepath.Dir(s.path)); err != nil {
		return err
	}
	lock, err := os.OpenFile(s.path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	now, err := s.Read()
	if err != nil {
		return err
	}
	before := slices.Clone(now.entries)
	if err := change(&now); err != nil {
		return err
	}
	data, err := json.Marshal(contents{formatVersion, now.entries}, jsontext.WithIndent("  "))
	if err == nil {
		err = durable.WriteFile(s.path, append(data, '\n'))
	}
	if err == nil {
		s.keys.dropUnused(before, now.entries)
	}
	return err
}
