package noise

import (
	"crypto/ecdh"
	"crypto/mlkem"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// Suite names the keys' algorithms on the wire.
const Suite = "Noise_hybridIK_X25519+MLKEM768_AESGCM_SHA256"

const (
	dhSize = 32
	// SeedSize is the length of the secret that an Identity is made from.
	SeedSize = dhSize + mlkem.SeedSize
)

// An Identity is a pair of private keys.
type Identity struct {
	dh  *ecdh.PrivateKey
	kem *mlkem.DecapsulationKey768
}

// NewSeed returns a random seed.
func NewSeed() []byte {
	seed := make([]byte, SeedSize)
	_, _ = rand.Read(seed) // it never fails
	return seed
}

// NewIdentity returns the identity that a seed stands for.
func NewIdentity(seed []byte) (*Identity, error) {
	if len(seed) != SeedSize {
		return nil, fmt.Errorf("the seed has %d bytes, not %d", len(seed), SeedSize)
	}
	dh, err := ecdh.X25519().NewPrivateKey(seed[:dhSize])
	if err != nil {
		return nil, err
	}
	kem, err := mlkem.NewDecapsulationKey768(seed[dhSize:])
	if err != nil {
		return nil, err
	}
	return &Identity{dh, kem}, nil
}

// Public returns the half that may be shown.
func (i *Identity) Public() PublicKey {
	return PublicKey{Suite, i.dh.PublicKey().Bytes(), i.kem.EncapsulationKey().Bytes()}
}

// A PublicKey is the public half of an Identity.
type PublicKey struct {
	Suite string `json:"suite"`
	DH    []byte `json:"x25519_public_key"`
	KEM   []byte `json:"mlkem768_public_key"`
}

// Validate checks the suite and the keys' lengths.
func (k PublicKey) Validate() error {
	if k.Suite != Suite || len(k.DH) != dhSize || len(k.KEM) != mlkem.EncapsulationKeySize768 {
		return fmt.Errorf("the public key is not one of the suite %s", Suite)
	}
	return nil
}

const fingerprintPrefix = "SHA256:"

// Fingerprint is a name for the key that is short enough to paste.
func (k PublicKey) Fingerprint() string {
	sum := sha256.Sum256(slices.Concat(k.DH, k.KEM))
	return fingerprintPrefix + base64.RawStdEncoding.EncodeToString(sum[:])
}

// IsFingerprint reports whether text has the form of a fingerprint.
func IsFingerprint(text string) bool {
	encoded, ok := strings.CutPrefix(text, fingerprintPrefix)
	sum, err := base64.RawStdEncoding.DecodeString(encoded)
	return ok && err == nil && len(sum) == sha256.Size
}
