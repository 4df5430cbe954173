package console

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/thread"
)

func TestAToolsProgressIsShownNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		titled := func(title string, status thread.Status) thread.Item {
			return thread.Item{ID: "a", Type: thread.ToolUse, Status: status, Tool: &thread.ToolCall{Title: title}}
		}
		var log strings.Builder
		c := New(&log)
		show(c, thread.ItemStarted{Item: titled("Copy", thread.Running)})
		for _, title := range []string{"10%", "20%", "30%", "40%", "Copy"} {
			show(c, thread.ItemUpdated{Item: titled(title, thread.Running)})
			time.Sleep(progressInterval / 2)
		}
		show(c, thread.ItemCompleted{Item: titled("Copy", thread.Completed)})
		assert.Equal(t, "Copy\n  10%\n  30%\n  ✓ done\n", log.String())
	})
}
