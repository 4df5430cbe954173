package jobhost

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/job"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/mux"
	"agent-sidecar/internal/sandbox"
)

func TestEveryByteIsSentOnceOrCountedAsSkipped(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var printed []byte
	var kept output
	var reader attachment
	var position int64
	for round := range 400 {
		data := []byte(strings.Repeat(fmt.Sprint(round), random.IntN(30_000)))
		c := chunk{data: data}
		if random.IntN(4) == 0 {
			c.echoed = []byte("typed")
		}
		printed = append(printed, data...)
		kept.add(c)
		require.Less(t, kept.weight, keptOutput+200_000)
		if random.IntN(20) > 0 && round < 399 {
			continue
		}
		for event, ok := kept.unsent(&reader); ok; event, ok = kept.unsent(&reader) {
			position += event.Skipped + int64(len(event.Data))
			require.Equal(t, position, event.Next)
			require.Equal(t, printed[position-int64(len(event.Data)):position], event.Data)
		}
	}
	assert.EqualValues(t, len(printed), position)
}

func stored(t *testing.T, s Store, id string, record storedRecord) {
	f, err := s.folder(id)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(string(f), 0o700))
	record.ID = id
	require.NoError(t, f.write(recordFile, record))
}

func TestOnlyTheLatestEndedJobsAreKept(t *testing.T) {
	s := NewStore(t.TempDir())
	endedAgo := func(age time.Duration) storedRecord {
		return storedRecord{format, job.Record{Exit: &job.Exit{}, StartedAt: time.Now().Add(-age), EndedAt: time.Now().Add(-age)}}
	}
	stored(t, s, "a1", endedAgo(keepFor+time.Hour))
	stored(t, s, "a2", endedAgo(keepFor-time.Hour))
	stored(t, s, "a3", storedRecord{Format: format + 1})
	records, err := s.List()
	require.NoError(t, err)
	require.Len(t, records, 2)
	assert.Contains(t, records[0].Line, "has format 2")
	assert.Equal(t, "a2", records[1].ID)
	assert.NoDirExists(t, s.root+"/a1")

	for i := range maxEnded {
		stored(t, s, fmt.Sprint(i), endedAgo(time.Minute))
	}
	records, err = s.List()
	require.NoError(t, err)
	assert.Len(t, records, maxEnded+1)
	assert.NoDirExists(t, s.root+"/a2")
	assert.DirExists(t, s.root+"/a3", "a later format is left alone")
}

func TestAJobWhoseHostWasKilledIsLostAndNotRunning(t *testing.T) {
	s := NewStore(t.TempDir())
	stored(t, s, "a1", storedRecord{format, job.Record{Running: true}})
	near, far := mux.Pipe()
	require.NoError(t, s.Attach(t.Context(), far, job.AttachParams{ID: "a1"}, sandbox.Profile{}))
	event, err := transfer.ReadValue[job.Event](near)
	require.NoError(t, err)
	assert.False(t, event.Record.Running)
	for !event.Closed {
		event, err = transfer.ReadValue[job.Event](near)
		require.NoError(t, err)
		assert.Nil(t, event.Exit)
	}
	assert.Equal(t, lostHost, event.Failure)
}

func TestAnIDCannotNameAnotherFolder(t *testing.T) {
	s := NewStore(t.TempDir())
	for _, id := range []string{"", "..", "../threads"} {
		assert.ErrorContains(t, s.Stop(t.Context(), nil, job.StopParams{ID: id, Remove: true}, sandbox.Profile{}), "is not the id of a job")
	}
}
