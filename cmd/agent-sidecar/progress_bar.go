package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"agent-sidecar/envs/transfer"
)

const (
	redrawInterval = 100 * time.Millisecond
	maxBarWidth    = 30
	clearLine      = "\r\x1b[K"
)

// A progressBar redraws one line of a terminal. On anything else it writes nothing.
type progressBar struct {
	out   *os.File
	size  int64
	drawn bool

	// The speed counts from the first report, since a resumed copy does not start at zero.
	began, drawnAt time.Time
	first          int64
}

func newProgressBar(out *os.File, size int64) *progressBar { return &progressBar{out: out, size: size} }

func (b *progressBar) show(sent int64) {
	now := time.Now()
	if b.began.IsZero() {
		b.began, b.first = now, sent
	}
	if now.Sub(b.drawnAt) < redrawInterval || b.size == 0 {
		return
	}
	b.drawnAt = now
	columns, _, err := term.GetSize(int(b.out.Fd()))
	if err != nil || os.Getenv("TERM") == "dumb" {
		return
	}
	line := fmt.Sprintf("%3d%% of %s", 100*sent/b.size, transfer.Bytes(b.size))
	if speed := float64(sent-b.first) / now.Sub(b.began).Seconds(); speed > 0 {
		left := time.Duration(float64(b.size-sent)/speed) * time.Second
		line += fmt.Sprintf(", %s/s, %v left", transfer.Bytes(int64(speed)), left)
	}
	if width := int64(min(maxBarWidth, columns-len(line)-4)); width > 0 {
		line = fmt.Sprintf("[%-*s] %s", width, strings.Repeat("=", int(width*sent/b.size)), line)
	} else if columns > 0 {
		line = line[:min(len(line), columns-1)]
	}
	b.drawn = true
	fmt.Fprint(b.out, clearLine+line)
}

func (b *progressBar) clear() {
	if b.drawn {
		fmt.Fprint(b.out, clearLine)
	}
}
