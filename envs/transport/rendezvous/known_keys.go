package rendezvous

import (
	"crypto/sha256"
	"fmt"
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
func NewKnownKey(stateDir, url, environmentID string) KnownKey {
	url = strings.TrimRight(url, "/")
	name := fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(url+"\n"+environmentID)))
	return KnownKey{
		path:   filepath.Join(stateDir, "known-executors", name),
		record: knownKeyFile{Version: knownKeyVersion, Rendezvous: url, EnvironmentID: environmentID},
	}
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
