package buffer

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// cleanDesk has an editor that says whether its buffer is modified.
func cleanDesk(t *testing.T, onDisk, inBuffer string) *desk {
	d := newDesk(t, onDisk, inBuffer)
	d.store.SetModified(d.uri, false)
	return d
}

// firstKeystroke returns once the buffer has caught up.
func (d *desk) firstKeystroke(text string) {
	d.typeText(text)
	d.store.SetModified(d.uri, true)
	d.store.catchUpAll(d.t.Context())
}

func (d *desk) startCommand() {
	d.store.Observe(thread.ItemStarted{Item: thread.Item{ID: "1", Type: thread.CommandRun}})
}

func TestAKeystrokeBeforeTheReloadKeepsTheEdit(t *testing.T) {
	d := cleanDesk(t, "\ufeffa b\r\nc\r\n", "a b\nc\n")
	require.NoError(t, d.commit(d.change("\ufeffa b\r\nc\r\n", "\ufeffa B\r\nc\r\n")))
	d.firstKeystroke("my a b\nc\n")
	assert.Equal(t, "my a B\nc\n", d.text)
	assert.Empty(t, d.warnings)
}

func TestAReloadThatTheDiskHasOvertakenIsNotTakenForTyping(t *testing.T) {
	d := cleanDesk(t, "0\nx\n", "0\nx\n")
	require.NoError(t, d.commit(d.change("0\nx\n", "2\nx\n")))
	d.typeText("1\nx\n")
	d.firstKeystroke("1\nx!\n")
	assert.Equal(t, "2\nx!\n", d.text)
}

func TestTypingDuringASaveIsKept(t *testing.T) {
	d := cleanDesk(t, "a\n", "a\n")
	d.startCommand()
	d.firstKeystroke("ab\n")
	d.store.editing.Lock() // the editor's writes and reports are one step
	d.typeText("abc\n")
	d.rewrite("ab\n")
	d.store.SetModified(d.uri, false)
	d.store.Save(d.uri)
	d.store.editing.Unlock()
	d.firstKeystroke("abcd\n")
	assert.Equal(t, "abcd\n", d.text)
}

func TestAHalfWrittenFileIsNotMerged(t *testing.T) {
	d := cleanDesk(t, "a\nb\n", "a\nb\n")
	d.startCommand()
	d.rewrite("")
	d.firstKeystroke("A\nb\n")
	assert.Equal(t, "A\nb\n", d.text, "by a command")

	d.rewrite("a\nb\n")
	d.store.BeforeSave(t.Context(), d.uri)
	d.rewrite("A\n")
	assert.Equal(t, "A\nb\n", d.seen(), "by the editor")
}

func TestTheUsersOwnChangeOnDiskIsLeftToTheEditor(t *testing.T) {
	d := cleanDesk(t, "a\nb\n", "a\nb\n")
	d.firstKeystroke("A\nb\n")
	d.rewrite("a\nB\n")
	d.store.BeforeSave(t.Context(), d.uri)
	assert.Equal(t, "A\nb\n", d.text)
}

func TestBeforeASaveTheFileLooksAsItWasLoadedOnlyIfTheBufferHasCaughtUp(t *testing.T) {
	loaded := time.Unix(1e9, 0)
	for changed, merged := range map[string]bool{"a\nB\n": true, "\xff\xfea\x00\n\x00B\x00\n\x00": true, "\x00\x01": false} {
		d := newDesk(t, "a\nb\n", "a\nb\n")
		path := string(d.dir) + "/f"
		require.NoError(t, os.Chtimes(path, loaded, loaded))
		d.store.SetModified(d.uri, false)
		d.firstKeystroke("A\nb\n")
		d.startCommand()
		d.rewrite(changed)

		d.store.BeforeSave(t.Context(), d.uri)

		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, merged, info.ModTime().Equal(loaded))
		assert.Equal(t, merged, d.text == "A\nB\n")
		if !merged {
			require.Len(t, d.warnings, 1)
			_, kept, _ := strings.Cut(d.warnings[0], "is kept as ")
			assert.Equal(t, changed, testrig.ReadFile(t, strings.TrimSuffix(kept, ".")))
		}
	}
}

func TestAPulledBufferThatIsTypedInDuringACommitGetsBothChanges(t *testing.T) {
	d := newDesk(t, "a\nb\n", "a\nb\n")
	buffers := &Pulled{
		Fetch: func(context.Context, machine.Path) (text string, err error) {
			text, d.text = d.text, "my a\nb\n"
			return text, nil
		},
		Replace: func(_ context.Context, _ machine.Path, text string) error { d.text = text; return nil },
	}
	d.files = buffers.Over(local.New().Files())
	require.NoError(t, d.commit(d.change("a\nb\n", "a\nB\n")))
	assert.Equal(t, "my a\nB\n", d.text)
}

func TestAPulledBufferOfAFileInUTF16(t *testing.T) {
	const saved = "\xff\xfea\x00\r\x00\n\x00"
	path, text := machine.Path(testrig.Dir(t, map[string]string{"f": saved})+"/f"), ""
	buffers := &Pulled{
		Fetch:   func(context.Context, machine.Path) (string, error) { return text, nil },
		Replace: func(_ context.Context, _ machine.Path, with string) error { text = with; return nil },
	}
	buffers.BeginTurn()
	read := func(inBuffer string) machine.File {
		text = inBuffer
		files, err := buffers.Over(local.New().Files()).Read(t.Context(), []machine.Path{path}, machine.MaxFileSize, sandbox.Unconfined())
		require.NoError(t, err)
		return files[0]
	}
	assert.False(t, read("a").Unsaved)
	assert.False(t, read("\ufffd\ufffda\x00\r\x00\n\x00").Unsaved, "an editor that cannot read UTF-16")

	change := machine.Change{Path: path, Before: sumOf(read("b\n").Data), After: &machine.Content{Data: []byte("\xff\xfec\x00\r\x00\n\x00")}}
	require.NoError(t, buffers.Over(local.New().Files()).Commit(t.Context(), []machine.Change{change}, sandbox.Unconfined()))
	assert.Equal(t, "c\n", text)
	assert.Equal(t, saved, testrig.ReadFile(t, string(path)))
}
