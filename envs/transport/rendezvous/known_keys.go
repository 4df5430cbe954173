package rendezvous

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/durable"
)

const knownKeyVersion = 1

// A KnownKey remembers which key one executor has, as ssh's known_hosts does.
// Each has a file of its own, so that several sidecars need no lock.
type KnownKey struct {
	path   string
	record knownKeyFile
}

type knownKeyFile struct {
	Version       int    `json:"version"`
	Rendezvous    string `json:"rendezvous"`
	EnvironmentID string `json:"environmentId"`
	Fingerprint   string `json:"fingerprint"`
}

// NewKnownKey returns the memory of the executor that has an id at a rendezvous. It does no I/O.
func NewKnownKey(stateDir, address, environmentID string) KnownKey {
	address = canonicalURL(address)
	name := fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(address+"\n"+environmentID)))
	return KnownKey{
		path:   filepath.Join(stateDir, "known-executors", name),
		record: knownKeyFile{Version: knownKeyVersion, Rendezvous: address, EnvironmentID: environmentID},
	}
}

// canonicalURL gives all spellings of an address one form, so that none of them escapes its pin.
func canonicalURL(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address // it cannot be dialled either
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Unmap().String()
	}
	port := strings.TrimLeft(u.Port(), "0")
	if u.Scheme == "http" && port == "80" || u.Scheme == "https" && port == "443" {
		port = ""
	}
	return u.Scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, port), ":") + strings.TrimSuffix(path.Clean("/"+u.Path), "/")
}

// Pin returns the remembered fingerprint. If there is none, offered becomes it.
func (k KnownKey) Pin(offered string) (string, error) {
	text, err := readOrCreate(k.path, k.encode(offered))
	if err != nil {
		return "", err
	}
	var stored knownKeyFile
	if json.Unmarshal(text, &stored) != nil || stored.Version != knownKeyVersion || !noise.IsFingerprint(stored.Fingerprint) {
		return "", fmt.Errorf("%s does not hold a key in version %d of its format", k.path, knownKeyVersion)
	}
	return stored.Fingerprint, nil
}

// Replace remembers fingerprint, whatever was there.
func (k KnownKey) Replace(fingerprint string) error {
	return durable.WriteFile(k.path, k.encode(fingerprint))
}

func (k KnownKey) encode(fingerprint string) []byte {
	k.record.Fingerprint = fingerprint
	text, _ := json.Marshal(k.record, jsontext.AllowInvalidUTF8(true)) // strings and a number cannot fail
	return append(text, '\n')
}
