package main

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProducerHasAMinuteToBeginAndAnyTimeToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		always := func() bool { return true }
		stdin, silent := io.Pipe()
		defer silent.Close()
		_, _, err := readPiped(stdin, always).await(t.Context(), io.Discard)
		require.ErrorContains(t, err, "nothing came on stdin")

		stdin, slow := io.Pipe()
		time.AfterFunc(time.Minute, func() { _, _ = io.WriteString(slow, "late") })
		time.AfterFunc(time.Hour, func() { _ = slow.Close() })
		text, _, err := readPiped(stdin, always).await(t.Context(), io.Discard)
		require.NoError(t, err)
		assert.Equal(t, "late", text)
	})
}
