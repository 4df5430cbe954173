package envs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
)

func TestARemedyIsAFieldAndNotText(t *testing.T) {
	err := fmt.Errorf("cannot reach box: %w (twice)", envs.WithRemedy(fs.ErrNotExist, "create it"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "\nFix: create it")
	problem, remedy := envs.SplitRemedy(err)
	assert.Equal(t, "cannot reach box: file does not exist (twice)", problem)
	assert.Equal(t, "create it", remedy)

	const stderr = "ssh ended: bad\nFix: what the other machine printed"
	problem, remedy = envs.SplitRemedy(envs.WithRemedy(errors.New(stderr), "ours"))
	assert.Equal(t, stderr, problem)
	assert.Equal(t, "ours", remedy)
}
