package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// benchPorts moves data through `agent-sidecar forward` and through ssh -L, over the same link.
func benchPorts(c *contender) {
	if c.isCodex {
		return
	}
	size := int64(*forwardMB) * 1e6
	server := listenOnLoopback()
	defer server.Close()
	go acceptAll(server, func(conn *net.TCPConn) { serveBulk(conn, size) })
	target := server.Addr().(*net.TCPAddr)

	for _, link := range []sshLink{{name: "no delay"}, {name: "1 Gbit/s", rate: 125e6}, {name: "50 ms", delay: linkDelay}} {
		ssh, stop := link.open(c)
		entry := remoteEntry("far", c.root, slices.Concat(ssh, []string{"far", c.remoteCommand()})...)
		must(os.WriteFile(c.home()+"/environments.toml", []byte(entry), 0o600))
		c.timeForward(link.name, "", size, func(port string) []string {
			return []string{c.binary, "forward", fmt.Sprint("far:", target.Port), "--listen", port}
		})
		c.timeForward(link.name, ": ssh -L", size, func(port string) []string {
			return slices.Concat(ssh, []string{"-N", "-L", "127.0.0.1:" + port + ":" + target.String(), "far"})
		})
		stop()
	}
}

// What a visitor's first byte asks of serveBulk.
const (
	wantsDownload = 'd'
	wantsUpload   = 'u'
	wantsNothing  = 'n'
)

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) { return len(buffer), nil }

// serveBulk ends with one byte, which says that all has arrived.
func serveBulk(conn *net.TCPConn, size int64) {
	wish := make([]byte, 1)
	_, err := conn.Read(wish)
	switch wish[0] {
	case wantsDownload:
		_, err = io.CopyN(conn, zeros{}, size)
	case wantsUpload:
		_, err = io.CopyN(io.Discard, conn, size)
	}
	if err == nil {
		_, _ = conn.Write(wish) // the visitor counts what it gets
	}
}

func (c *contender) timeForward(link, tool string, size int64, argv func(port string) []string) {
	spare := listenOnLoopback()
	address := spare.Addr().(*net.TCPAddr)
	must(spare.Close())
	words := argv(fmt.Sprint(address.Port))
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "AGENT_SIDECAR_HOME="+c.home())
	must(cmd.Start())
	defer func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() }()

	visit := func(wish byte, up, down int64) time.Duration {
		began := time.Now()
		conn, err := net.DialTCP("tcp", nil, address)
		for ; err != nil && time.Since(began) < patience; conn, err = net.DialTCP("tcp", nil, address) {
			time.Sleep(10 * time.Millisecond) // it does not listen yet
		}
		must(err)
		defer conn.Close()
		_, err = conn.Write([]byte{wish})
		must(err)
		_, err = io.CopyN(conn, zeros{}, up)
		must(err)
		_, err = io.CopyN(io.Discard, conn, down+1)
		must(err)
		return time.Since(began)
	}
	visit(wantsNothing, 0, 0)
	c.note(fmt.Sprintf("a forward's first answer, %s%s (ms)", link, tool), visit(wantsNothing, 0, 0).Seconds()*1000)
	c.note(fmt.Sprintf("download through a forward, %s%s (MB/s)", link, tool), float64(size)/1e6/visit(wantsDownload, 0, size).Seconds())
	c.note(fmt.Sprintf("upload through a forward, %s%s (MB/s)", link, tool), float64(size)/1e6/visit(wantsUpload, size, 0).Seconds())
}
