package bootstrap

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
)

// marker begins each line that our scripts write. All else may be a start-up file's noise.
const marker = "agent-sidecar-bootstrap "

// notFound is a shell's exit status for a program that is not installed.
const notFound = 127

// A shell is an sh that reads commands from us.
type shell struct {
	*transport.Launcher
	lines *bufio.Reader
	stage string // what a time-out is blamed on
}

func startShell(program transport.Program) (*shell, error) {
	launcher, err := program.Launch()
	if err != nil {
		return nil, err
	}
	return &shell{Launcher: launcher, lines: bufio.NewReaderSize(launcher, rpc.MaxNoise), stage: "logging in"}, nil
}

func (sh *shell) send(commands string) error {
	_, err := io.WriteString(sh, "\n\n\n\n"+commands) // the blank lines are for a start-up file that reads its stdin
	return err
}

// A report is a marked line, with the output that came before it.
type report struct{ before, word, rest string }

func (sh *shell) next() (report, error) {
	var before strings.Builder
	for before.Len() <= rpc.MaxNoise+1 { // a report begins with a line end of its own
		line, err := sh.lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return report{}, err
		}
		if said, ok := strings.CutPrefix(string(line), marker); ok {
			word, rest, _ := strings.Cut(strings.TrimSpace(said), " ")
			return report{before.String(), word, rest}, nil
		}
		before.Write(line)
	}
	return report{}, envs.WithRemedy(fmt.Errorf("the login printed over %d KiB", rpc.MaxNoise>>10), "make the shell's start-up files silent when it is not interactive")
}

// failure waits for the shell's end, which brings its stderr.
func (sh *shell) failure() error {
	if _, err := io.CopyN(io.Discard, sh.lines, rpc.MaxNoise); err != nil {
		return err
	}
	return errors.New("the bootstrap script failed")
}

// An answer is what a program printed: its stdout and, if it failed, its stderr.
type answer struct {
	text   string
	status int
}

// ask runs a program to its end.
func (sh *shell) ask(argv ...string) (answer, error) {
	err := sh.begin(`{ complaint=$(` + quote(argv) + ` 2>&1 >&3 </dev/null); status=$?; } 3>&1; ` +
		`[ $status = 0 ] || printf %s "$complaint"; printf '\n` + marker + `ended %s\n' $status`)
	if err != nil {
		return answer{}, err
	}
	end, err := sh.next()
	if err != nil {
		return answer{}, err
	}
	status, err := strconv.Atoi(end.rest)
	return answer{strings.TrimSpace(end.before), status}, err
}

// become replaces the shell with a program, which gets all that is sent from now on.
func (sh *shell) become(argv ...string) error { return sh.begin("exec " + quote(argv)) }

// begin returns once the shell has read the line. Until then it could read ahead, into what is meant for a program.
func (sh *shell) begin(line string) error {
	if err := sh.send(`printf '\n` + marker + `begun\n'; ` + line + "\n"); err != nil {
		return err
	}
	_, err := sh.next()
	return err
}

func quote(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
