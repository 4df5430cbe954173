package buffer

import (
	"context"
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/protocol"
	"pgregory.net/rapid"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	testrig.Main(m)
}

const utf16s, utf8s = protocol.PositionEncodingKindUTF16, protocol.PositionEncodingKindUTF8

func span(startLine, start, endLine, end uint32) protocol.Range {
	return protocol.Range{Start: protocol.Position{Line: startLine, Character: start}, End: protocol.Position{Line: endLine, Character: end}}
}

func TestPositions(t *testing.T) {
	const text = "é🙂x\r\nb\rc🙂"
	assert.Equal(t, "é🙂_\r\nb\rc🙂", splice(text, span(0, 3, 0, 4), "_", utf16s))
	assert.Equal(t, "é🙂_\r\nb\rc🙂", splice(text, span(0, 6, 0, 7), "_", utf8s))
	assert.Equal(t, "é🙂x_🙂", splice(text, span(0, 99, 2, 1), "_", utf16s))
	assert.Equal(t, text+"_", splice(text, span(9, 0, 9, 9), "_", utf16s))
	assert.Equal(t, []protocol.TextEdit{{Range: span(1, 0, 2, 3), NewText: "z"}}, textEdits(text, "é🙂x\r\nz", utf16s))
	assert.Equal(t, []protocol.TextEdit{{Range: span(1, 0, 2, 5), NewText: "z"}}, textEdits(text, "é🙂x\r\nz", utf8s))
	assert.Equal(t, []protocol.TextEdit{{Range: span(0, 0, 0, 4), NewText: "z"}}, textEdits(text, "z\r\nb\rc🙂", utf16s), "a cursor stays on its line")
}

func applyAll(text string, edits []protocol.TextEdit, encoding protocol.PositionEncodingKind) string {
	for _, edit := range slices.Backward(edits) {
		text = splice(text, edit.Range, edit.NewText, encoding)
	}
	return text
}

func TestTextEditsLeadFromOneTextToTheOther(t *testing.T) {
	text := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a", "é", "🙂", "\n", "\r\n", "\r"})), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(r *rapid.T) {
		before, after := text.Draw(r, "before"), text.Draw(r, "after")
		encoding := rapid.SampledFrom([]protocol.PositionEncodingKind{utf16s, utf8s}).Draw(r, "encoding")
		require.Equal(r, after, applyAll(before, textEdits(before, after, encoding), encoding))
	})
}

// A desk is a folder with the file f, and an editor that has it open.
type desk struct {
	t       *testing.T
	dir     machine.Path
	store   *Store
	files   envs.ExecutorFileSystem
	uri     string
	text    string
	version int32
	// onEdit, if set, runs when an edit reaches the editor.
	onEdit   func() error
	warnings []string
}

func newDesk(t *testing.T, onDisk, inBuffer string) *desk {
	d := &desk{t: t, dir: machine.Path(testrig.Dir(t, map[string]string{"f": onDisk})), text: inBuffer}
	testrig.Symlink(t, ".", string(d.dir)+"/here")
	d.store, d.uri = NewStore(Options{Editor: d.applyEdit, Encoding: utf16s, Warn: d.warn, KeepDir: t.TempDir()}), d.dir.Resolve("here/f").URI()
	d.files = d.store.Over(local.New().Files())
	d.store.Open(d.uri, 0, inBuffer)
	return d
}

func (d *desk) warn(message string) { d.warnings = append(d.warnings, message) }

func (d *desk) typeText(text string) {
	d.text, d.version = text, d.version+1
	d.store.Change(d.uri, d.version, []Change{{Text: text}})
}

func (d *desk) applyEdit(_ context.Context, edits []Edit) (bool, error) {
	if d.onEdit != nil {
		if err := d.onEdit(); err != nil {
			return false, err
		}
	}
	require.Equal(d.t, d.uri, edits[0].URI)
	if edits[0].Version != d.version {
		return false, nil
	}
	d.typeText(applyAll(d.text, edits[0].Edits, utf16s))
	return true, nil
}

func (d *desk) seen() string {
	files, err := d.files.Read(d.t.Context(), []machine.Path{d.dir + "/f"}, machine.MaxFileSize, sandbox.Unconfined())
	require.NoError(d.t, errors.Join(err, files[0].Err))
	return string(files[0].Data)
}

func (d *desk) change(before, after string) machine.Change {
	return machine.Change{Path: d.dir + "/f", Before: (&machine.Content{Data: []byte(before)}).Sum(), After: &machine.Content{Data: []byte(after)}}
}

func (d *desk) commit(changes ...machine.Change) error {
	return d.files.Commit(d.t.Context(), changes, sandbox.Unconfined())
}

func (d *desk) rewrite(text string) { testrig.WriteFile(d.t, string(d.dir)+"/f", text) }

func TestOnlyUnsavedTextOutranksTheDisk(t *testing.T) {
	d := newDesk(t, "one", "one")
	d.rewrite("two")
	assert.Equal(t, "two", d.seen(), "a clean buffer")
	d.typeText("two")
	d.rewrite("three")
	assert.Equal(t, "three", d.seen(), "a reloaded one")
	d.typeText("typed")
	assert.Equal(t, "typed", d.seen(), "a modified one")
	d.typeText("two")
	assert.Equal(t, "three", d.seen(), "one whose changes were undone")
	d.typeText("typed")
	d.store.Save(d.uri)
	assert.Equal(t, "three", d.seen(), "a saved one")

	d.store.SetModified(d.uri, false)
	d.typeText("stale")
	assert.Equal(t, "three", d.seen(), "one that the editor calls clean")
	d.store.SetModified(d.uri, true)
	assert.Equal(t, "stale", d.seen(), "one that it calls modified")
	d.store.Close(d.uri)
	assert.Equal(t, "three", d.seen(), "a closed one")

	assert.Equal(t, "typed", newDesk(t, "one", "typed").seen(), "one that was modified before it was opened")
}

func TestABufferKeepsTheStyleOfItsFile(t *testing.T) {
	const saved = "\ufeffa\r\nb\r\n"
	d := newDesk(t, saved, "a\nb\n")
	assert.Empty(t, d.store.unsaved())
	d.store.Change(d.uri, 0, []Change{{Range: new(span(0, 1, 0, 1)), Text: "!"}})
	d.text = "a!\nb\n"

	require.NoError(t, d.commit(d.change("\ufeffa!\r\nb\r\n", "\ufeffa!\r\nB\r\n")))

	assert.Equal(t, "a!\nB\n", d.text)
	assert.Equal(t, "\ufeffa!\r\nB\r\n", d.seen())
	assert.Equal(t, saved, testrig.ReadFile(t, string(d.dir)+"/f"))
}

func TestABufferOfAFileInUTF16(t *testing.T) {
	d := newDesk(t, "\xff\xfea\x00\r\x00\n\x00", "a\n")
	d.typeText("\u00e9\n")
	require.NoError(t, d.commit(d.change("\xff\xfe\xe9\x00\r\x00\n\x00", "\xff\xfe\xfc\x00\r\x00\n\x00")))
	assert.Equal(t, "\xff\xfe\xfc\x00\r\x00\n\x00", d.seen())
	assert.Equal(t, "\xff\xfea\x00\r\x00\n\x00", testrig.ReadFile(t, string(d.dir)+"/f"))
}

func TestACleanBufferOfAFileInUTF16IsIgnored(t *testing.T) {
	d := newDesk(t, "\xff\xfe"+strings.Repeat("a\x00\r\x00\n\x00", 9), strings.Repeat("a\n", 9))
	assert.Empty(t, d.store.unsaved())
}

func TestAKeystrokeThatOvertakesAnEdit(t *testing.T) {
	for typed, want := range map[string]string{"a!\nb\n": "a!\nB\n", "a\nb!\n": "a\nb!\n"} {
		d := newDesk(t, "", "a\nb\n")
		d.onEdit = func() error { d.typeText(typed); d.onEdit = nil; return nil }
		err := d.commit(d.change("a\nb\n", "a\nB\n"))
		assert.Equal(t, want, d.text)
		assert.Equal(t, want == typed, errors.Is(err, machine.ErrConflict), "%v", err)
	}
}

func TestABufferAndTheDiskChangeTogetherOrNotAtAll(t *testing.T) {
	d := newDesk(t, "saved", "typed\n")
	edit, add := d.change("typed\n", "edited\n"), machine.Change{Path: d.dir + "/new", After: &machine.Content{}}
	before := testrig.Tree(t, string(d.dir))

	assert.ErrorIs(t, d.commit(add, d.change("saved", "edited\n")), machine.ErrConflict)
	assert.ErrorIs(t, d.commit(edit, machine.Change{Path: d.dir + "/here", After: &machine.Content{}}), machine.ErrConflict)
	assert.ErrorIs(t, d.files.Commit(t.Context(), []machine.Change{edit}, sandbox.Profile{}), sandbox.ErrDenied)
	assert.ErrorContains(t, d.commit(add, machine.Change{Path: edit.Path, Before: edit.Before}), "before it is moved or deleted")
	d.onEdit = func() error { return errors.New("method not found") }
	assert.ErrorContains(t, d.commit(add, edit), "the editor could not edit them (method not found)")
	assert.Equal(t, "typed\n", d.text)
	assert.Equal(t, before, testrig.Tree(t, string(d.dir)))

	d.onEdit = nil
	require.NoError(t, d.commit(add, edit))
	assert.Equal(t, "edited\n", d.text)
	assert.FileExists(t, string(add.Path))
}
