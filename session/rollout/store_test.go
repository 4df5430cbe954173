package rollout

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	testrig.Main(m)
}

func newStore(tb testing.TB) Store { return NewStore(tb.TempDir()) }

func (s Store) logPath(id string) string { return filepath.Join(s.root, id, logFile) }

// write stores a thread that began in /work.
func write(tb testing.TB, s Store, id string, records ...Record) {
	tb.Helper()
	log := s.Create(Header{ThreadID: id, Title: "title of " + id, Cwd: "/work"})
	appendAll(tb, log, records...)
	require.NoError(tb, log.Close())
}

func appendAll(tb testing.TB, log *Log, records ...Record) {
	tb.Helper()
	for _, record := range records {
		require.NoError(tb, log.Append(record))
	}
}

func started(turn string) Record {
	return Record{Type: TurnStarted, TurnID: turn, Frozen: &thread.Frozen{TurnID: turn, Settings: thread.Settings{Model: "model of " + turn}}}
}

func ended(turn string) Record {
	return Record{Type: TurnEnded, TurnID: turn, Outcome: &thread.Outcome{Status: thread.Completed}, Standing: Standing{ContextTokens: 7}}
}

func shown(turn, id string, status thread.Status, text string) Record {
	return Record{Type: Shown, TurnID: turn, Item: &thread.Item{ID: id, Type: thread.AgentMessage, Status: status, Text: text}}
}

func remembered(entries ...*model.Entry) Record { return Record{Type: Remembered, Entries: entries} }

func said(text string) *model.Entry { return &model.Entry{Kind: model.User, Text: text} }

// turns returns whole turns in which the user says the turn's id.
func turns(ids ...string) (records []Record) {
	for _, id := range ids {
		records = append(records, started(id), shown(id, id+"-item", thread.Completed, id), remembered(said(id)), ended(id))
	}
	return records
}

func restore(t *testing.T, s Store, id string) (Restored, []string) {
	t.Helper()
	restored, err := s.Restore(id)
	require.NoError(t, err)
	var texts []string
	for _, e := range restored.History {
		texts = append(texts, e.Text)
	}
	return restored, texts
}

func kindOf(err error) thread.ErrorKind {
	if refusal, ok := errors.AsType[*thread.Error](err); ok {
		return refusal.Kind
	}
	return ""
}

func titles(t *testing.T, s Store, cwd machine.Path, limit int) (titles []string) {
	t.Helper()
	list, err := s.List(cwd, limit)
	require.NoError(t, err)
	for _, summary := range list {
		titles = append(titles, summary.Title)
	}
	return titles
}

func TestAThreadIsStoredFromItsFirstRecordAndForItsOwnerOnly(t *testing.T) {
	s := newStore(t)
	log := s.Create(Header{ThreadID: "a"})
	defer log.Close()
	require.NoError(t, log.Rename(" early\n title "))
	assert.NoDirExists(t, s.root)

	appendAll(t, log, remembered(&model.Entry{Kind: model.User, Images: []model.Image{{Data: make([]byte, minBlob)}}}))
	assert.Equal(t, []string{"early title"}, titles(t, s, "", 0))
	require.NoError(t, filepath.Walk(s.root, func(path string, info fs.FileInfo, err error) error {
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		return err
	}))
}

func TestListingIsLatestFirstAndByFolder(t *testing.T) {
	s, target := newStore(t), testrig.Dir(t, nil)
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(target, link))
	for i, cwd := range []string{target, "/elsewhere", link} {
		id := fmt.Sprint(i)
		log := s.Create(Header{ThreadID: id, Title: id, Cwd: machine.Path(cwd)})
		appendAll(t, log, started("t"))
		require.NoError(t, log.Close())
		require.NoError(t, os.Chtimes(s.logPath(id), time.Time{}, time.Unix(int64(1000+i), 0)))
	}
	testrig.WriteFile(t, filepath.Join(s.root, ".DS_Store"), "")

	assert.Equal(t, []string{"2", "1", "0"}, titles(t, s, "", 0))
	assert.Equal(t, []string{"2", "1"}, titles(t, s, "", 2))
	assert.Equal(t, []string{"2", "0"}, titles(t, s, machine.Path(target), 0))
	assert.Equal(t, []string{"1"}, titles(t, s, "/elsewhere", 1))
}

// persistence/huge
func TestListingReadsTheIndexAloneAndRebuildsABadOne(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", turns("one")...)
	require.NoError(t, s.Rename("a", "renamed"))
	log, index := testrig.ReadFile(t, s.logPath("a")), filepath.Join(s.root, "a", indexFile)

	testrig.WriteFile(t, s.logPath("a"), "not read")
	assert.Equal(t, []string{"renamed"}, titles(t, s, "/work", 0))

	testrig.WriteFile(t, s.logPath("a"), log)
	testrig.WriteFile(t, index, `{"threadId`)
	assert.Equal(t, []string{"renamed"}, titles(t, s, "/work", 0))
	assert.Contains(t, testrig.ReadFile(t, index), "renamed")
}

func TestOneWriterAtATime(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", turns("one")...)
	first, err := s.Open("a")
	require.NoError(t, err)

	_, err = s.Open("a")
	assert.Equal(t, thread.Locked, kindOf(err))
	assert.ErrorContains(t, err, fmt.Sprint("process ", os.Getpid()))
	assert.Equal(t, thread.Locked, kindOf(s.Delete("a")))
	assert.Equal(t, thread.Locked, kindOf(s.Rename("a", "x")))

	require.NoError(t, first.Close())
	assert.ErrorIs(t, first.Append(started("late")), fs.ErrClosed)
	require.NoError(t, s.Delete("a"))
	assert.NoDirExists(t, filepath.Join(s.root, "a"))
	assert.Equal(t, thread.NotFound, kindOf(s.Delete("a")))
}

func TestTheLockOfADeadOwnerIsWaitedFor(t *testing.T) {
	dead := exec.CommandContext(t.Context(), "true")
	require.NoError(t, dead.Run())
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		write(t, s, "a", turns("one")...)
		child, err := s.Open("a") // holds the lock as one that the owner had just forked would
		require.NoError(t, err)
		testrig.WriteFile(t, filepath.Join(child.dir, ownerFile), fmt.Sprintf("process %d on here", dead.Process.Pid))
		assert.Equal(t, thread.Locked, kindOf(s.Rename("a", "x")), "but not for ever")

		renamed := make(chan error, 1)
		go func() { renamed <- s.Rename("a", "x") }()
		synctest.Wait()
		require.NoError(t, child.Close())
		assert.NoError(t, <-renamed)
	})
}

func TestAnIDNamesNothingOutsideTheStore(t *testing.T) {
	s := newStore(t)
	write(t, s, "ab1", turns("one")...)
	write(t, s, "ab2", turns("one")...)
	for _, id := range []string{"", ".", "..", "../threads/ab1", "ab1/", "a/b", "nope"} {
		assert.Equal(t, thread.NotFound, kindOf(s.Delete(id)), id)
	}
	_, err := s.Find("ab")
	assert.ErrorContains(t, err, "2 threads begin with")
	id, err := s.Find(" AB2")
	require.NoError(t, err)
	assert.Equal(t, "ab2", id)
}

func TestALaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	s := newStore(t)
	const text = `{"type":"thread","thread":{"format":3}}` + "\n"
	testrig.WriteFile(t, s.logPath("a"), text)
	_, err := s.Open("a")
	assert.ErrorContains(t, err, "format 3, which needs a newer agent-sidecar")
	assert.Contains(t, titles(t, s, "", 0)[0], "needs a newer")
	assert.Equal(t, text, testrig.ReadFile(t, s.logPath("a"))) //nolint:testifylint // byte for byte
}

func TestImagesAreStoredOnce(t *testing.T) {
	s, image := newStore(t), bytes.Repeat([]byte("png"), 10_000)
	entry := &model.Entry{Kind: model.User, Text: "see", Images: []model.Image{{MIMEType: "image/png", Data: image}}}
	item := shown("t", "i", thread.Completed, "see")
	item.Item.Input = []thread.Input{{Type: thread.ImageInput, Data: image}}
	write(t, s, "a", started("t"), item, remembered(entry), Record{Type: Compacted, Entries: []*model.Entry{entry}})

	blobs, _ := filepath.Glob(filepath.Join(s.root, "a", blobsFolder, "*"))
	require.Len(t, blobs, 1)
	assert.Less(t, len(testrig.ReadFile(t, s.logPath("a"))), 2000)
	fork, err := s.Fork("a", "")
	require.NoError(t, err)
	require.NoError(t, os.Remove(blobs[0]))

	restored, _ := restore(t, s, fork)
	assert.Equal(t, []*model.Entry{entry}, restored.History)
	restored, texts := restore(t, s, "a")
	assert.Empty(t, restored.History[0].Images)
	assert.Equal(t, []string{"see\n[An image is lost here.]"}, texts)
}

func TestSecretsAreMasked(t *testing.T) {
	const key = `sk-made-up"key-1234`
	s := newStore(t)
	log := s.Create(Header{ThreadID: "a"})
	log.Mask(strings.NewReplacer(key, "[redacted]").Replace)
	require.NoError(t, log.Rename("use "+key))
	appendAll(t, log, remembered(said("cat printed "+key+" twice "+key)))
	require.NoError(t, log.Close())

	_, texts := restore(t, s, "a")
	assert.Equal(t, []string{"cat printed [redacted] twice [redacted]"}, texts)
	assert.Equal(t, []string{"use [redacted]"}, titles(t, s, "", 0))
	assert.NotContains(t, testrig.ReadFile(t, s.logPath("a")), "key-1234")
}

func TestRecordsWaitUntilTheyCanBeWritten(t *testing.T) {
	s := newStore(t)
	testrig.WriteFile(t, s.root, "a file in the folder's way")
	log := s.Create(Header{ThreadID: "a"})
	defer log.Close()
	image := []model.Image{{Data: make([]byte, minBlob)}}
	assert.ErrorContains(t, log.Append(remembered(&model.Entry{Kind: model.User, Text: "one", Images: image})), "the thread cannot be saved")
	assert.Error(t, log.Append(remembered(said("two"))))

	require.NoError(t, os.Remove(s.root))
	require.NoError(t, log.Flush())
	restored, texts := restore(t, s, "a")
	assert.Equal(t, []string{"one", "two"}, texts)
	assert.Equal(t, image, restored.History[0].Images)
	assert.Zero(t, restored.Damaged)
}

func TestAForkEndsWithTheChosenTurnAndGoesItsOwnWay(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", append(turns("one"), Record{Type: Renamed, Title: "older"})...)
	original, err := s.Open("a")
	require.NoError(t, err)
	defer original.Close()
	appendAll(t, original, turns("two", "three")...)
	require.NoError(t, original.Rename("newer"))

	id, err := s.Fork("a", "two")
	require.NoError(t, err)
	require.NoError(t, os.Remove(filepath.Join(s.root, id, indexFile)))
	fork, err := s.Open(id)
	require.NoError(t, err)
	defer fork.Close()
	appendAll(t, fork, turns("other")...)

	assert.Equal(t, Header{Format: 1, ThreadID: id, Title: "newer (fork)", Cwd: "/work", ForkedFrom: "a"}, fork.Header())
	restored, texts := restore(t, s, id)
	assert.Equal(t, []string{"one", "two", "other"}, texts)
	assert.Zero(t, restored.Damaged)
	_, texts = restore(t, s, "a")
	assert.Equal(t, []string{"one", "two", "three"}, texts)

	_, err = s.Fork("a", "four")
	assert.Equal(t, thread.NotFound, kindOf(err))
	assert.Len(t, titles(t, s, "", 0), 2)
}

func TestTitlesAreBounded(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", turns("one")...)
	assert.Equal(t, thread.BadRequest, kindOf(s.Rename("a", " \n")))
	assert.Equal(t, thread.BadRequest, kindOf(s.Rename("a", strings.Repeat("é", maxTitle+1))))
	assert.NoError(t, s.Rename("a", strings.Repeat("é", maxTitle)))
}
