package main

import (
	"bytes"
	"fmt"
	"time"

	"agent-sidecar/internal/machine"
)

// An executor is a contender's exec-server, running one process at a time.
type executor struct {
	*child
	dir    machine.Path
	lastID int
	output chan int // the size of each chunk, and -1 once the process has closed
}

func benchExecutor(c *contender) {
	x := &executor{dir: machine.Path(c.freshDir("work")), output: make(chan int, 1<<16)}
	x.child = spawn(string(x.dir), c.home(), x.notified, c.executor, "exec-server", "--listen", "stdio")
	defer x.stop()
	x.call("initialize", object{"clientName": "bench"}, nil)
	c.note("executor: initialize (ms)", ms(x.spawned, time.Now()))
	x.notify("initialized")
	settle()
	c.note("executor: idle RSS (MB)", x.memory("VmRSS"))
	c.note("executor: idle heap and stacks (MB)", x.memory("RssAnon"))

	for range 50 {
		c.note("executor: run true (ms)", x.run(0, false, "true"))
	}
	x.start(true, "cat")
	for i := range 1000 { // the terminal echoes; a line holds 4,096
		began := time.Now()
		x.call("process/write", object{"processId": fmt.Sprint(x.lastID), "writeId": fmt.Sprint(i), "chunk": []byte("k")}, nil)
		check(receive(x.child, x.output) == 1, "a key was not echoed")
		c.note("executor: echo of a key (ms)", ms(began, time.Now()))
	}
	x.call("process/terminate", object{"processId": fmt.Sprint(x.lastID)}, nil)
	x.drain()

	c.note("executor: 64 MB through a pipe (ms)", x.run(64e6, false, "head", "-c", "64000000", "/dev/zero"))
	c.note("executor: 16 MB through a PTY (ms)", x.run(16e6, true, "head", "-c", "16000000", "/dev/zero"))
}

// notified sizes a chunk without decoding it, to keep this program out of the figures.
func (x *executor) notified(method string, params []byte) {
	switch method {
	case "process/output":
		_, chunk, _ := bytes.Cut(params, []byte(`"chunk":"`))
		chunk, _, _ = bytes.Cut(chunk, []byte(`"`))
		x.output <- len(bytes.TrimRight(chunk, "=")) * 3 / 4
	case "process/closed":
		x.output <- -1
	}
}

func (x *executor) start(tty bool, argv ...string) {
	x.lastID++
	x.call("process/start", object{
		"processId": fmt.Sprint(x.lastID), "argv": argv, "cwd": x.dir, "tty": tty, "env": object{"PATH": "/usr/bin:/bin"},
	}, nil)
}

func (x *executor) drain() (size int) {
	for n := receive(x.child, x.output); n >= 0; n = receive(x.child, x.output) {
		size += n
	}
	return size
}

// run returns how many milliseconds a command took to deliver all of its output.
func (x *executor) run(want int, tty bool, argv ...string) float64 {
	began := time.Now()
	x.start(tty, argv...)
	size := x.drain()
	check(size == want, "%s printed %d bytes, not %d", argv[0], size, want)
	return ms(began, time.Now())
}
