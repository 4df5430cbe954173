package model

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stepper returns a function that adds a call and its result to a history, and encodes it.
func stepper(tb testing.TB, f format, steps int) func() {
	var memo Memo
	req := &Request{History: []*Entry{{Kind: User, Text: "go"}}}
	output := strings.Repeat("output\n", 100)
	step := func() {
		req.History = append(req.History, &Entry{Kind: Call, CallID: "c", Name: "a", Text: "{}"}, &Entry{Kind: Result, CallID: "c", Text: output})
		_, err := memo.body(f, req)
		require.NoError(tb, err)
	}
	for range steps {
		step()
	}
	return step
}

func TestAStepEncodesOnlyWhatIsNew(t *testing.T) {
	for _, f := range []format{responsesFormat{}, chatFormat{}, anthropicFormat{}} {
		early, late := testing.AllocsPerRun(50, stepper(t, f, 1)), testing.AllocsPerRun(50, stepper(t, f, 500))
		assert.Less(t, late, 2*early, f.path())
	}
}

func BenchmarkStep(b *testing.B) {
	for _, steps := range []int{200, 2000} {
		b.Run(fmt.Sprint(steps), func(b *testing.B) {
			b.ReportAllocs()
			var step func()
			for i := 0; b.Loop(); i++ {
				if i%100 == 0 {
					b.StopTimer()
					step = stepper(b, responsesFormat{}, steps)
					b.StartTimer()
				}
				step()
			}
		})
	}
}
