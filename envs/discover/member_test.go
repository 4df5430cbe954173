package discover

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFingerprintsStayAndTellMachinesApart(t *testing.T) {
	assert.Equal(t, "f7c7c4da26e31be8", fingerprint(&Entry{SSH: "devbox", SSHArgs: []string{"-p", "22"}}), "grants are stored with it")
	seen := map[string]bool{}
	for _, e := range []Entry{
		{SSH: "h"}, {SSH: "h", Container: "a"}, {Container: "a"}, {Container: "b"}, {Container: "a", User: "u"},
		{Container: "a", Engine: "podman"}, {Container: "a", Engine: "docker"}, {Container: "a", Engine: "docker", Context: "c"},
		{Pod: "a"}, {Pod: "b"}, {Pod: "a", Container: "a"}, {Pod: "a", Namespace: "c"}, {Pod: "a", Context: "c"},
	} {
		assert.False(t, seen[fingerprint(&e)], "%+v", e)
		seen[fingerprint(&e)] = true
	}
}
