package rollout

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

func outline(t *testing.T, s Store, before string, limit int) (lines []string) {
	t.Helper()
	page, err := s.Page("a", before, limit)
	require.NoError(t, err)
	if page.More {
		lines = append(lines, "more")
	}
	for _, turn := range page.Turns {
		line := fmt.Appendf(nil, "%s %s:", turn.TurnID, turn.Status)
		for _, item := range turn.Items {
			line = fmt.Appendf(line, " %.20s/%s", item.Text, item.Status)
		}
		lines = append(lines, string(line))
	}
	return lines
}

func TestRestoreTakesTheLatestOfEverything(t *testing.T) {
	s := newStore(t)
	checkpoint := Record{Type: Compacted, Entries: []*model.Entry{said("summary")}}
	write(t, s, "a", append(turns("one"), started("two"), checkpoint, remembered(said("after")), ended("two"))...)
	restored, texts := restore(t, s, "a")
	assert.Equal(t, []string{"summary", "after"}, texts)
	assert.Equal(t, "model of two", restored.Settings.Model)
	assert.Equal(t, 7, restored.ContextTokens)

	write(t, s, "b", append(turns("one"), Record{Type: Configured, Settings: &thread.Settings{Model: "changed"}}, Record{Type: "novel"})...)
	restored, _ = restore(t, s, "b")
	assert.Equal(t, "changed", restored.Settings.Model)
	assert.Zero(t, restored.Damaged)
}

func TestATornRecordCostsOnlyItself(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", turns("one", "two", "three")...)
	lines := strings.SplitAfter(testrig.ReadFile(t, s.logPath("a")), "\n")
	lines = lines[:len(lines)-1]

	for torn, whole := range lines {
		for _, keep := range []int{5, len(whole) / 2, len(whole) - 2} {
			damaged := slices.Clone(lines)
			if damaged[torn] = whole[:keep]; torn < len(lines)-1 {
				damaged[torn] += "\n"
			}
			testrig.WriteFile(t, s.logPath("a"), strings.Join(damaged, ""))
			log, err := s.Open("a")
			require.NoError(t, err)
			appendAll(t, log, turns("four")...)
			require.NoError(t, log.Close())

			want := slices.DeleteFunc([]string{"one", "two", "three", "four"}, func(text string) bool {
				return strings.Contains(whole, `"kind":"user","text":"`+text)
			})
			restored, texts := restore(t, s, "a")
			assert.Equal(t, want, texts, whole)
			assert.Equal(t, 1, restored.Damaged, whole)
			assert.Len(t, outline(t, s, "", 0), 4, whole)
		}
	}
}

func TestALogThatAnEditorSavedReadsTheSame(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", turns("one", "two")...)
	clean := testrig.ReadFile(t, s.logPath("a"))
	want, _ := restore(t, s, "a")
	page := outline(t, s, "", 0)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\uFEFF" + clean,
		"blank lines":      strings.ReplaceAll(clean, "\n", "\n \n"),
		"spaces":           strings.ReplaceAll(clean, `":`, `": `),
		"no final newline": strings.TrimSpace(clean),
	} {
		testrig.WriteFile(t, s.logPath("a"), text)
		got, _ := restore(t, s, "a")
		assert.Equal(t, want, got, name)
		assert.Equal(t, page, outline(t, s, "", 0), name)
	}
}

func TestPagesShowItemsInTheOrderThatTheyBegan(t *testing.T) {
	s := newStore(t)
	write(t, s, "a", slices.Concat(
		[]Record{
			started("one"),
			shown("one", "server", thread.Running, ""),
			shown("one", "retried", thread.Running, ""), shown("one", "retried", thread.Discarded, "half"),
			shown("one", "quick", thread.Completed, "quick"),
			ended("one"),
		},
		turns("two"),
		[]Record{started("three"), shown("one", "server", thread.Failed, "server"), shown("three", "cut", thread.Running, "cut")},
	)...)

	const one, two, three = "one completed: server/failed quick/completed", "two completed: two/completed", "three interrupted: cut/interrupted"
	assert.Equal(t, []string{one, two, three}, outline(t, s, "", 0))
	assert.Equal(t, []string{"more", two, three}, outline(t, s, "", 2))
	assert.Equal(t, []string{"more", two}, outline(t, s, "three", 1))
	assert.Equal(t, []string{one}, outline(t, s, "two", 1))
	assert.Empty(t, outline(t, s, "one", 0))
	_, err := s.Page("a", "none", 0)
	assert.Equal(t, thread.NotFound, kindOf(err))

	for turnID, want := range map[string]string{"one": "model of one completed", "": "model of three interrupted"} {
		report, err := s.Report("a", turnID)
		require.NoError(t, err)
		assert.Equal(t, want, report.Settings.Model+" "+string(report.Status))
	}
}

func TestAPageIsBoundedInBytes(t *testing.T) {
	s, records := newStore(t), append(turns("one"), started("two"))
	for _, letter := range []string{"a", "b", "c"} {
		records = append(records, shown("two", letter, thread.Completed, strings.Repeat(letter, turnBytes*2/5)))
	}
	write(t, s, "a", records...)
	assert.Equal(t, []string{"more", "two interrupted: *This turn is too lo/completed " +
		strings.Repeat("b", 20) + "/completed " + strings.Repeat("c", 20) + "/completed"}, outline(t, s, "", 0))
}

func TestBothScansFindTheSameLines(t *testing.T) {
	s := newStore(t)
	rapid.Check(t, func(rt *rapid.T) {
		length := rapid.OneOf(rapid.IntRange(0, 50), rapid.IntRange(window-2*headSize, window+headSize))
		var text string
		var want []line
		for i, n := range rapid.SliceOfN(length, 0, 5).Draw(rt, "lengths") {
			record := fmt.Sprintf(`{"type":"item","turn":"%d","x":"%s"}`, i, strings.Repeat("x", n))
			want = append(want, line{int64(len(text)), int64(len(text) + len(record)), Shown, fmt.Sprint(i)})
			text += record + "\n"
		}
		testrig.WriteFile(t, s.logPath("a"), strings.TrimSuffix(text, rapid.SampledFrom([]string{"", "\n"}).Draw(rt, "cut")))
		r, err := s.read("a")
		require.NoError(rt, err)
		defer r.close()
		assert.Equal(rt, want, slices.Collect(r.forward()))
		slices.Reverse(want)
		assert.Equal(rt, want, slices.Collect(r.backward()))
	})
}

func FuzzLog(f *testing.F) {
	s := newStore(f)
	write(f, s, "a", turns("one", "two")...)
	f.Add(testrig.ReadFile(f, s.logPath("a")))
	f.Add(`{"type":"history","entries":[null,{"kind":"result"}]}` + "\n" + `{"type":"turn","turn":"a","type":"item","item":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		testrig.WriteFile(t, s.logPath("a"), text)
		restored, err := s.Restore("a")
		if err != nil {
			require.ErrorContains(t, err, "newer")
			return
		}
		assert.Equal(t, restored.History, model.Mend(restored.History))
		_, err = s.Page("a", "", 0)
		assert.NoError(t, err)
		if _, err = s.Report("a", ""); err != nil {
			assert.Equal(t, thread.NotFound, kindOf(err))
		}
		assert.NoError(t, s.Audit(io.Discard, "a"))
	})
}

// writeLong stores a thread of about the given size, compacted after every megabyte.
func writeLong(tb testing.TB, s Store, id string, megabytes int) {
	log, output := s.Create(Header{ThreadID: id}), strings.Repeat("a line of output\n", 2800)
	for i := range megabytes {
		turn := fmt.Sprint(i)
		appendAll(tb, log, started(turn), Record{Type: Compacted, Entries: []*model.Entry{said("summary")}})
		for j := range 10 {
			appendAll(tb, log, shown(turn, fmt.Sprint(j), thread.Completed, output), remembered(said(output)))
		}
		appendAll(tb, log, ended(turn))
	}
	require.NoError(tb, log.Close())
}

func resume(tb testing.TB, s Store, id string) {
	restored, err := s.Restore(id)
	require.NoError(tb, err)
	require.Len(tb, restored.History, 11)
	_, err = s.Page(id, "", 0)
	require.NoError(tb, err)
}

// persistence/huge; BenchmarkResume has it at 500 MB
func TestResumingTakesMemoryForTheLiveContextOnly(t *testing.T) {
	s := newStore(t)
	allocated := func(megabytes int) uint64 {
		id := fmt.Sprint(megabytes)
		writeLong(t, s, id, megabytes)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		resume(t, s, id)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(30), allocated(6)*3/2)
}

func BenchmarkResume(b *testing.B) {
	for _, megabytes := range []int{50, 500} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			s := newStore(b)
			writeLong(b, s, "a", megabytes)
			b.ReportAllocs()
			for b.Loop() {
				resume(b, s, "a")
			}
		})
	}
}

func BenchmarkList(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := newStore(b)
			for i := range count {
				write(b, s, fmt.Sprint(i), remembered(said(strings.Repeat("x", 50<<10))))
			}
			b.ReportAllocs()
			for b.Loop() {
				list, err := s.List("", 0)
				require.NoError(b, err)
				require.Len(b, list, count)
			}
		})
	}
}

func BenchmarkAppend(b *testing.B) {
	log := newStore(b).Create(Header{ThreadID: "a"})
	defer log.Close()
	log.Mask(secret.NewMasker(func() []byte { return nil }).Mask)
	record := remembered(said(strings.Repeat("x", 1000)))
	b.ReportAllocs()
	for b.Loop() {
		if err := log.Append(record); err != nil {
			b.Fatal(err)
		}
	}
}
