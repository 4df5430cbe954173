package hook

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
)

const (
	// blockingExit is the exit code with which a hook says no.
	blockingExit = 2
	// maxText is how much of a hook's words reaches the model or the user.
	maxText = 16 << 10
)

// A Decision is what a hook thinks of its event. A greater one is stricter.
type Decision int

// After an action, or at Stop, Block gives the model the reason as something to attend to.
const (
	Undecided Decision = iota
	Allow
	Ask
	Block
	// Halt also ends the turn.
	Halt
)

// An Answer is what a hook has said.
type Answer struct {
	Decision Decision
	Reason   string
	// Context is for the model, and Message for the user.
	Context, Message string
	// Update holds arguments that replace those of a call.
	Update map[string]jsontext.Value
}

type reply struct {
	Continue      *bool  `json:"continue"`
	StopReason    string `json:"stopReason"`
	SystemMessage string `json:"systemMessage"`
	Decision      string `json:"decision"`
	Reason        string `json:"reason"`
	Specific      struct {
		specific
		Request struct {
			Behavior     string         `json:"behavior"`
			Message      string         `json:"message"`
			Interrupt    bool           `json:"interrupt"`
			UpdatedInput map[string]any `json:"updatedInput"`
		} `json:"decision"`
	} `json:"hookSpecificOutput"`
	specific // people put these at the top, too
}

type specific struct {
	Permission string                    `json:"permissionDecision"`
	Why        string                    `json:"permissionDecisionReason"`
	Update     map[string]jsontext.Value `json:"updatedInput"`
	Context    string                    `json:"additionalContext"`
}

var decisions = map[string]Decision{"": Undecided, "allow": Allow, "approve": Allow, "ask": Ask, "deny": Block, "block": Block}

// Read interprets how a hook ended. An error means that it has failed.
func Read(event Event, out Output) (Answer, error) {
	stdout := strings.TrimSpace(strings.TrimPrefix(out.Stdout, "\ufeff"))
	switch {
	case out.Exit.Code == blockingExit:
		return Answer{Decision: Block, Reason: clip(cmp.Or(strings.TrimSpace(out.Stderr), stdout))}, nil
	case out.Exit.Code != 0:
		return Answer{}, errors.New(strings.TrimSuffix(fmt.Sprintf("it exited with %d: %s", out.Exit.Code, clip(out.Stderr)), ": "))
	case strings.HasPrefix(stdout, "{"):
		return readJSON(event, stdout)
	case event == SessionStart, event == SubagentStart, event == UserPromptSubmit:
		return Answer{Context: clip(stdout)}, nil
	case strings.Contains(stdout, `"permissionDecision"`), strings.Contains(stdout, `"decision"`):
		return Answer{}, errors.New("it printed other text before its JSON")
	default:
		return Answer{}, nil
	}
}

// Denial returns the first line of a hook's stderr that looks like the work of a sandbox, if any, and
// whether it is about a file in one of the hidden folders. Those may pass for empty there.
func Denial(stderr string, hidden ...string) (line string, isHidden bool) {
	for line := range strings.Lines(stderr) {
		isHidden := (saysMissing().MatchString(line) || sandbox.SaysRefused(line)) &&
			slices.ContainsFunc(hidden, func(dir string) bool { return strings.Contains(line, dir+"/") })
		if isHidden || sandbox.SaysReadOnly(line) || sandbox.SaysRefused(line) || sandbox.SaysOffline(line) {
			return strings.TrimSpace(line), isHidden
		}
	}
	return "", false
}

var saysMissing = lazy.Regexp(`(?i)no such file|not found|cannot find|nonexistent`)

func readJSON(event Event, text string) (Answer, error) {
	var r reply
	if err := Decode("its output", []byte(text), &r); err != nil {
		return Answer{}, err
	}
	inner, request := r.Specific.specific, r.Specific.Request
	a := Answer{Context: clip(cmp.Or(inner.Context, r.Context)), Message: clip(r.SystemMessage)}
	for _, said := range [][2]string{{r.Decision, r.Reason}, {r.Permission, r.Why}, {inner.Permission, inner.Why}, {request.Behavior, request.Message}} {
		decision, known := decisions[said[0]]
		if !known {
			return Answer{}, fmt.Errorf("its decision %q is not allow, ask, deny or block", said[0])
		} else if decision > a.Decision {
			a.Decision, a.Reason = decision, clip(cmp.Or(said[1], r.Reason))
		}
	}
	switch {
	case r.Continue != nil && !*r.Continue, request.Interrupt && a.Decision == Block:
		a.Decision, a.Reason = Halt, cmp.Or(clip(r.StopReason), a.Reason)
	case event == PreToolUse && inner.Update != nil:
		a.Update = inner.Update
	case event == PreToolUse:
		a.Update = r.Update
	case request.UpdatedInput != nil && a.Decision == Allow:
		a.Decision = Undecided // it has allowed something else than was asked
	}
	return a, nil
}

func clip(text string) string { return termtext.Shorten(strings.TrimSpace(text), maxText) }

// Encode writes a hook's input as one line, with each string passed through mask.
func Encode(input map[string]any, mask func(string) string) ([]byte, error) {
	maskStrings := json.MarshalFunc(func(text string) ([]byte, error) { return json.Marshal(mask(text), jsontext.AllowInvalidUTF8(true)) })
	line, err := json.Marshal(input, json.WithMarshalers(maskStrings), json.Deterministic(true))
	return append(line, '\n'), err
}
