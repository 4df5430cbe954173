package session

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

func TestAPasswordStaysHiddenWhenItsLineIsRedrawn(t *testing.T) {
	// Nothing else in a request or a log has these letters.
	start, rest := "ЖЩ", strings.Repeat("ЮЯФ", 30)
	for program, script := range map[string]string{
		"bash": `LC_ALL=C.UTF-8 bash -c 'read -e -p "password: " word; echo "got ${#word}"'`,
		"node": `node -e 'const rl = require("readline").createInterface(process.stdin, process.stdout)
			rl.question("password: ", word => { console.log("got " + word.length); rl.close() })'`,
	} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(err)
			}
			onBothMachines(t, func(t *testing.T, r *rig) {
				wait, release := held(poll())
				id := r.prompt("go", background(script, true), wait, done())
				r.awaitOutput("password: ")
				require.NoError(t, r.session.Terminals().Attach(1, r.attachment.Subscription))
				live, err := r.session.Terminals().Live(1)
				require.NoError(t, err)
				press := func(keys, drawn string) {
					require.NoError(t, live.WriteAsUser(r.ctx, []byte(keys)))
					var raw string
					awaitEvent(r, func(e thread.TerminalOutput) bool {
						raw += string(e.Data)
						return strings.Contains(raw, drawn)
					})
				}
				const home, end, backspace, redraw = "\x01", "\x05", "\x7f", "\x0c"
				press(rest+"Ц", "Ц")
				press(backspace+home+start, "Щ")
				require.NoError(t, live.Resize(r.ctx, machine.Size{Rows: 24, Cols: 40}))
				press(redraw+end+"Б", "Б")
				press(home+"\r", "got ")
				release()

				last := r.complete(id)
				assert.Contains(t, strings.Join(last.Results(), ""), "got "+strconv.Itoa(len([]rune(start+rest))+1))
				seen := []string{last.Text(), r.read("state/threads/" + r.session.id + "/log.jsonl")}
				for _, delta := range eventsOf[thread.ItemDelta](r) {
					seen = append(seen, delta.Text)
				}
				assert.False(t, strings.ContainsAny(strings.Join(seen, ""), start+rest+"ЦБ"), last.Results())
			})
		})
	}
}
