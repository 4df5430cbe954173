package session

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/session/model/scripted"
)

func TestACopySeesAMirrorUpToDateAndWhatItPutsThereComesBack(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	r.turn("first", shell("box", "true"), done())

	fetch, release := held(scripted.Use("copy_files", args{"source": "box:a.txt", "destination": "local:fetched.txt"}))
	id := r.prompt("go", fetch, scripted.Use("copy_files", args{"source": "local:b.txt", "destination": "box:sent.txt"}), done())
	r.awaitRequest(3)
	r.write("local/a.txt", "saved meanwhile\n")
	release()
	r.complete(id)
	assert.Equal(t, "saved meanwhile\n", r.read("local/fetched.txt"))
	assert.Equal(t, "b\n", r.read("local/sent.txt"))
	assert.ElementsMatch(t, []string{"local:fetched.txt", "local:sent.txt"}, r.reviewed())
}
