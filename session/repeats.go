package session

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

const (
	// From warnedRepeats failures of one call on, the model is told. At maxRepeats the turn fails.
	warnedRepeats = 3
	maxRepeats    = 10
)

var errStuck = errors.New("the model is stuck")

// repeats notices a model that goes in circles. A call that is new and succeeds counts as
// progress, so running the same failing test after each edit is no circle.
type repeats struct {
	succeeded map[callKey]bool
	failures  map[callKey]int // the steps in which a call has failed, since the last progress
}

type callKey [sha256.Size]byte

func keyOf(call *model.Entry) callKey {
	arguments := jsontext.Value(call.Text)
	_ = arguments.Format(jsontext.ReorderRawObjects(true)) // what is not JSON stays as it is
	return sha256.Sum256(append([]byte(call.Name+" "), arguments...))
}

// note counts the calls of a step, and adds a warning to the results that need one.
// It returns an error once the turn should end.
func (r *repeats) note(calls []*model.Entry, outcomes []callOutcome) (err error) {
	if r.failures == nil {
		r.succeeded, r.failures = map[callKey]bool{}, map[callKey]int{}
	}
	failed := map[callKey]int{}
	for i, call := range calls {
		switch key := keyOf(call); {
		case outcomes[i].failed:
			failed[key] = i
		case !r.succeeded[key]:
			r.succeeded[key] = true
			clear(r.failures)
		default:
			delete(r.failures, key)
		}
	}
	for key, i := range failed {
		r.failures[key]++
		count, result := r.failures[key], outcomes[i].result
		if count >= maxRepeats {
			err = fmt.Errorf("%w: the same call of %s has failed %d times, with no progress in between", errStuck, result.Name, count)
		}
		if count >= warnedRepeats {
			result.Text += fmt.Sprintf("\n\nThis same call has now failed %d times, and at %d the turn is ended. "+
				"Try another way, or tell the user what stops you. To wait for something, loop within one command.", count, maxRepeats)
		}
	}
	return err
}
