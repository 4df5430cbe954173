package noise

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
)

const tagSize = 16

// ErrForged means that a message was altered, replayed or reordered, or was made for another key.
var ErrForged = errors.New("a message failed authentication")

// A Cipher protects one direction of a channel. Messages must be opened in the
// order they were sealed in. It is not safe for concurrent use.
type Cipher struct {
	aead  cipher.AEAD
	count uint64
}

func newCipher(key []byte) (*Cipher, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &Cipher{aead: aead}, err
}

// Seal appends the next message's ciphertext to out.
func (c *Cipher) Seal(out, plaintext []byte) []byte { return c.seal(out, plaintext, nil) }

// Open decrypts the next message in place.
func (c *Cipher) Open(ciphertext []byte) ([]byte, error) {
	return c.open(ciphertext[:0], ciphertext, nil)
}

func (c *Cipher) seal(out, plaintext, associated []byte) []byte {
	return c.aead.Seal(out, c.nextNonce(), plaintext, associated)
}

func (c *Cipher) open(out, ciphertext, associated []byte) ([]byte, error) {
	plaintext, err := c.aead.Open(out, c.nextNonce(), ciphertext, associated)
	if err != nil {
		return nil, ErrForged
	}
	return plaintext, nil
}

func (c *Cipher) nextNonce() []byte {
	c.count++
	return binary.BigEndian.AppendUint64(make([]byte, 4, 12), c.count-1)
}

// symmetric is the specification's SymmetricState, and the message being written
// or read. After its first failure it does nothing, so a pattern reads as a list of tokens.
type symmetric struct {
	chain, hash []byte
	cipher      *Cipher // nil until a key has been mixed in
	message     []byte
	err         error
}

func (s *symmetric) mixHash(data []byte) {
	sum := sha256.Sum256(slices.Concat(s.hash, data))
	s.hash = sum[:]
}

// derive is the specification's HKDF, which is RFC 5869's with the chaining key as salt.
func (s *symmetric) derive(secret []byte) (first, second, third []byte) {
	const n = sha256.Size
	keys, err := hkdf.Key(sha256.New, secret, s.chain, "", 3*n)
	if !s.ok(err) {
		return nil, nil, nil
	}
	return keys[:n], keys[n : 2*n], keys[2*n:]
}

func (s *symmetric) mixKey(secret []byte) {
	var key []byte
	s.chain, key, _ = s.derive(secret)
	s.cipher = s.cipherFor(key)
}

func (s *symmetric) mixKeyAndHash(secret []byte) {
	var hashed, key []byte
	s.chain, hashed, key = s.derive(secret)
	s.mixHash(hashed)
	s.cipher = s.cipherFor(key)
}

func (s *symmetric) split() (fromInitiator, fromResponder *Cipher) {
	first, second, _ := s.derive(nil)
	return s.cipherFor(first), s.cipherFor(second)
}

func (s *symmetric) cipherFor(key []byte) *Cipher {
	c, err := newCipher(key)
	s.ok(err)
	return c
}

// put appends data to the message as it is, and hashes it.
func (s *symmetric) put(data []byte) {
	s.mixHash(data)
	s.message = append(s.message, data...)
}

// take undoes put.
func (s *symmetric) take(size int) []byte {
	if size < 0 || size > len(s.message) {
		s.ok(errors.New("a handshake message is too short"))
		return nil
	}
	data := s.message[:size]
	s.message = s.message[size:]
	s.mixHash(data)
	return data
}

// putSealed is EncryptAndHash.
func (s *symmetric) putSealed(plaintext []byte) {
	switch {
	case s.err != nil:
	case s.cipher == nil:
		s.put(plaintext)
	default:
		s.put(s.cipher.seal(nil, plaintext, s.hash))
	}
}

// takeSealed is DecryptAndHash, for a plaintext of the given size.
func (s *symmetric) takeSealed(size int) []byte {
	if s.err != nil || s.cipher == nil {
		return s.take(size)
	}
	before := s.hash
	plaintext, err := s.cipher.open(nil, s.take(size+tagSize), before)
	s.ok(err)
	return plaintext
}

// takePayload decrypts the rest of the message.
func (s *symmetric) takePayload() []byte { return s.takeSealed(len(s.message) - tagSize) }

// ok keeps the first error, and reports whether there has been none.
func (s *symmetric) ok(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err == nil
}
