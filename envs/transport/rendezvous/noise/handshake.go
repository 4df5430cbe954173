// Package noise is the hybrid IK handshake of the Noise protocol framework, with
// X25519 and ML-KEM-768, as Codex's relays use it:
//
//	<- s
//	...
//	-> skem, e, es, s, ss
//	<- ekem, skem, e, ee, se
//
// Each of e and s is the X25519 key and then the ML-KEM key. All primitives are
// the standard library's. This code has had no outside audit.
package noise

import (
	"crypto/ecdh"
	"crypto/mlkem"
	"crypto/sha256"
)

// protocolName differs from Suite: the framework calls the curve 25519.
const protocolName = "Noise_hybridIK_25519+MLKEM768_AESGCM_SHA256"

// A Channel is the result of a handshake.
type Channel struct{ Send, Receive *Cipher }

type handshake struct {
	symmetric
	static, ephemeral *Identity
}

func newHandshake(static *Identity, responder PublicKey, prologue []byte) (handshake, error) {
	name := sha256.Sum256([]byte(protocolName))
	ephemeral, err := NewIdentity(NewSeed())
	h := handshake{symmetric{chain: name[:], hash: name[:]}, static, ephemeral}
	h.mixHash(prologue)
	h.mixHash(responder.DH)
	h.mixHash(responder.KEM)
	return h, err
}

// An Initiator has written the first message, and waits for the answer.
type Initiator struct{ h handshake }

// Initiate returns the first message, whose payload only the responder can read.
func Initiate(self *Identity, responder PublicKey, prologue, payload []byte) (*Initiator, []byte, error) {
	h, err := newHandshake(self, responder, prologue)
	if !h.ok(err) || !h.ok(responder.Validate()) {
		return nil, nil, h.err
	}
	secret, ciphertext := h.encapsulate(responder) // skem
	h.putSealed(ciphertext)
	h.mixKeyAndHash(secret)
	h.putEphemeral()              // e
	h.dh(h.ephemeral, responder)  // es
	h.putSealed(self.Public().DH) // s
	h.putSealed(self.Public().KEM)
	h.dh(self, responder) // ss
	h.putSealed(payload)
	if h.err != nil {
		return nil, nil, h.err
	}
	return &Initiator{h}, h.message, nil
}

// Finish reads the answer, which proves that the responder holds its private keys.
func (i *Initiator) Finish(answer []byte) (Channel, error) {
	h := &i.h
	h.message = answer
	h.mixKey(h.decapsulate(h.ephemeral, h.take(mlkem.CiphertextSize768)))           // ekem
	h.mixKeyAndHash(h.decapsulate(h.static, h.takeSealed(mlkem.CiphertextSize768))) // skem
	theirs := h.takeEphemeral()                                                     // e
	h.dh(h.ephemeral, theirs)                                                       // ee
	h.dh(h.static, theirs)                                                          // se
	h.takePayload()
	send, receive := h.split()
	if h.err != nil {
		return Channel{}, h.err
	}
	return Channel{send, receive}, nil
}

// A Responder has read the first message. Its owner decides whether to answer.
type Responder struct {
	Peer    PublicKey
	Payload []byte

	h             handshake
	peerEphemeral PublicKey
}

// Respond reads the first message.
func Respond(self *Identity, prologue, first []byte) (*Responder, error) {
	h, err := newHandshake(self, self.Public(), prologue)
	if err != nil {
		return nil, err
	}
	h.message = first
	h.mixKeyAndHash(h.decapsulate(self, h.takeSealed(mlkem.CiphertextSize768)))                 // skem
	theirs := h.takeEphemeral()                                                                 // e
	h.dh(self, theirs)                                                                          // es
	peer := PublicKey{Suite, h.takeSealed(dhSize), h.takeSealed(mlkem.EncapsulationKeySize768)} // s
	h.dh(self, peer)                                                                            // ss
	payload := h.takePayload()
	if h.err != nil {
		return nil, h.err
	}
	return &Responder{peer, payload, h, theirs}, nil
}

// Finish returns the answer. Call it once.
func (r *Responder) Finish() (Channel, []byte, error) {
	h := &r.h
	h.message = nil
	secret, ciphertext := h.encapsulate(r.peerEphemeral) // ekem
	h.put(ciphertext)
	h.mixKey(secret)
	secret, ciphertext = h.encapsulate(r.Peer) // skem
	h.putSealed(ciphertext)
	h.mixKeyAndHash(secret)
	h.putEphemeral()                   // e
	h.dh(h.ephemeral, r.peerEphemeral) // ee
	h.dh(h.ephemeral, r.Peer)          // se
	h.putSealed(nil)
	receive, send := h.split()
	if h.err != nil {
		return Channel{}, nil, h.err
	}
	return Channel{send, receive}, h.message, nil
}

func (h *handshake) putEphemeral() {
	public := h.ephemeral.Public()
	h.put(public.DH)
	h.put(public.KEM)
}

func (h *handshake) takeEphemeral() PublicKey {
	return PublicKey{Suite, h.take(dhSize), h.take(mlkem.EncapsulationKeySize768)}
}

func (h *handshake) dh(ours *Identity, theirs PublicKey) {
	key, err := ecdh.X25519().NewPublicKey(theirs.DH)
	if !h.ok(err) {
		return
	}
	if secret, err := ours.dh.ECDH(key); h.ok(err) {
		h.mixKey(secret)
	}
}

func (h *handshake) encapsulate(to PublicKey) (secret, ciphertext []byte) {
	key, err := mlkem.NewEncapsulationKey768(to.KEM)
	if !h.ok(err) {
		return nil, nil
	}
	return key.Encapsulate()
}

func (h *handshake) decapsulate(with *Identity, ciphertext []byte) []byte {
	secret, err := with.kem.Decapsulate(ciphertext)
	h.ok(err)
	return secret
}
