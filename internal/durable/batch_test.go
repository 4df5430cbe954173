package durable

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func numbered(count int) (files map[string][]byte, texts map[string]string) {
	files, texts = map[string][]byte{}, map[string]string{}
	for i := range count {
		name := strconv.Itoa(i)
		files[name], texts[name] = []byte("text "+name), "600 text "+name
	}
	return files, texts
}

func TestWriteFilesLeavesExactlyThoseFiles(t *testing.T) {
	for _, count := range []int{3, manyFiles} {
		dir := t.TempDir() + "/new"
		files, want := numbered(count)
		require.NoError(t, WriteFiles(dir, files))
		assert.Equal(t, want, testrig.Tree(t, dir))
	}
}

func BenchmarkWriteTenThousandFiles(b *testing.B) {
	files, _ := numbered(10_000)
	for b.Loop() {
		require.NoError(b, WriteFiles(b.TempDir(), files))
	}
}
