package noise

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func identity(t *testing.T) *Identity {
	id, err := NewIdentity(NewSeed())
	require.NoError(t, err)
	return id
}

// A meeting is a handshake in which the initiator has yet to read the answer.
type meeting struct {
	client, server *Identity
	initiator      *Initiator
	responder      *Responder
	first, answer  []byte
	serverEnd      Channel
}

func meet(t *testing.T) (m meeting) {
	var err error
	m.client, m.server = identity(t), identity(t)
	m.initiator, m.first, err = Initiate(m.client, m.server.Public(), []byte("prologue"), []byte("ticket"))
	require.NoError(t, err)
	m.responder, err = Respond(m.server, []byte("prologue"), m.first)
	require.NoError(t, err)
	m.serverEnd, m.answer, err = m.responder.Finish()
	require.NoError(t, err)
	return m
}

func TestHandshake(t *testing.T) {
	m := meet(t)
	assert.Equal(t, m.client.Public(), m.responder.Peer)
	assert.Equal(t, "ticket", string(m.responder.Payload))
	assert.NotContains(t, string(m.first), "ticket")
	assert.NotContains(t, string(m.first), string(m.client.Public().DH), "the client's identity is hidden")

	clientEnd, err := m.initiator.Finish(m.answer)
	require.NoError(t, err)
	for _, direction := range []Channel{{clientEnd.Send, m.serverEnd.Receive}, {m.serverEnd.Send, clientEnd.Receive}} {
		sealed := direction.Send.Seal(nil, []byte("hello"))
		opened, err := direction.Receive.Open(slices.Clone(sealed))
		require.NoError(t, err)
		assert.Equal(t, "hello", string(opened))
		_, err = direction.Receive.Open(sealed)
		assert.ErrorIs(t, err, ErrForged, "a replay")
	}
}

func TestEitherHalfOfTheWrongKeyFails(t *testing.T) {
	m, other := meet(t), identity(t)
	for _, impostor := range []*Identity{{m.server.dh, other.kem}, {other.dh, m.server.kem}} {
		_, err := Respond(impostor, []byte("prologue"), m.first)
		assert.ErrorIs(t, err, ErrForged)
	}
	_, err := Respond(m.server, []byte("another stream"), m.first)
	assert.ErrorIs(t, err, ErrForged)
	_, _, err = Initiate(m.client, PublicKey{Suite: Suite}, nil, nil)
	assert.Error(t, err)
}

// damaged returns the message cut short at, and altered in, each of its fields.
func damaged(message []byte) [][]byte {
	variants := [][]byte{append(slices.Clone(message), 0), message[:len(message)-1]}
	for at := 0; at < len(message); at += 31 { // no field is shorter, with its tag
		altered := slices.Clone(message)
		altered[at] ^= 1
		variants = append(variants, altered, message[:at])
	}
	return variants
}

func TestADamagedHandshakeMessageIsRefused(t *testing.T) {
	m := meet(t)
	for _, first := range damaged(m.first) {
		_, err := Respond(m.server, []byte("prologue"), first)
		require.Error(t, err)
	}
	for _, answer := range damaged(m.answer) {
		initiator := *m.initiator
		_, err := initiator.Finish(answer)
		require.Error(t, err)
	}
	_, err := m.initiator.Finish(m.answer)
	assert.NoError(t, err, "the damage alone was the cause")
}

func TestFingerprint(t *testing.T) {
	fingerprint := identity(t).Public().Fingerprint()
	assert.True(t, IsFingerprint(fingerprint))
	assert.False(t, IsFingerprint(fingerprint[:len(fingerprint)-1]))
	assert.NotEqual(t, fingerprint, identity(t).Public().Fingerprint())
}
