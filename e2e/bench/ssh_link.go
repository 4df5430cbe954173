package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// An sshLink is a private sshd behind a model of a network. Like a router with deep
// buffers, the model takes all that it is sent, so any queue is the sender's doing.
type sshLink struct {
	name  string
	delay time.Duration // of a round trip
	rate  float64       // bytes a second each way, or zero for no limit
}

// open returns the ssh command, to which the host far and a command are added.
func (l sshLink) open(c *contender) (ssh []string, stop func()) {
	dir := c.freshDir("ssh")
	for _, key := range []string{"host", "user"} {
		must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/"+key).Run())
	}
	hostKey, err := os.ReadFile(dir + "/host.pub")
	must(err)
	must(os.WriteFile(dir+"/known_hosts", append([]byte("far "), hostKey...), 0o600))
	_ = os.MkdirAll("/run/sshd", 0o755) // only root's sshd needs it

	server := listenOnLoopback()
	go acceptAll(server, func(conn *net.TCPConn) {
		socket, err := conn.File()
		must(err)
		defer socket.Close()
		sshd := exec.Command("/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", dir+"/host",
			"-oAuthorizedKeysFile="+dir+"/user.pub", "-oStrictModes=no", "-oUsePAM=no", "-oLogLevel=QUIET")
		sshd.Stdin, sshd.Stdout = socket, socket
		_ = sshd.Run() // the client reports a failure
	})
	entrance := server
	if l.delay > 0 || l.rate > 0 {
		entrance = listenOnLoopback()
		go acceptAll(entrance, func(near *net.TCPConn) {
			far, err := net.DialTCP("tcp", nil, server.Addr().(*net.TCPAddr))
			must(err)
			defer far.Close()
			go l.carry(far, near)
			l.carry(near, far)
		})
	}
	ssh = []string{
		"ssh", "-T", "-F", "/dev/null", "-i", dir + "/user", "-p", fmt.Sprint(entrance.Addr().(*net.TCPAddr).Port), "-oHostName=127.0.0.1",
		"-oHostKeyAlias=far", "-oUserKnownHostsFile=" + dir + "/known_hosts", "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oBatchMode=yes",
	}
	c.startFarExecutor()
	return ssh, func() {
		_, _ = c.far.Process.Signal(syscall.SIGTERM), c.far.Wait()
		_ = entrance.Close()
		_ = server.Close()
	}
}

// startFarExecutor has it listen on a socket, as it does on a user's ssh machine.
func (c *contender) startFarExecutor() {
	c.far = exec.Command(c.executor, "exec-server", "--listen", "unix://"+c.root+"/far.sock")
	c.far.Env = append(os.Environ(), "AGENT_SIDECAR_HOME="+c.home())
	ready, err := c.far.StdoutPipe()
	must(err)
	must(c.far.Start())
	_, err = bufio.NewReader(ready).ReadString('\n')
	must(err)
}

// remoteCommand is the relay to that executor.
func (c *contender) remoteCommand() string {
	return fmt.Sprintf("exec %q stdio-to-uds %q", c.executor, c.root+"/far.sock")
}

func listenOnLoopback() *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	return listener
}

func acceptAll(listener *net.TCPListener, serve func(*net.TCPConn)) {
	for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

// carry passes one direction on, at the link's rate and after half its delay.
func (l sshLink) carry(to, from *net.TCPConn) {
	type packet struct {
		due  time.Time
		data []byte
	}
	size := 64 << 10
	if l.rate > 0 {
		size = int(l.rate / 1000)
	}
	inFlight := make(chan packet, 1<<14)
	go func() {
		defer close(inFlight)
		var free time.Time // when the link has sent all that is queued
		for buffer := make([]byte, size); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if now := time.Now(); free.Before(now) {
				free = now
			}
			if l.rate > 0 {
				free = free.Add(time.Duration(float64(n) / l.rate * float64(time.Second)))
			}
			inFlight <- packet{free.Add(l.delay / 2), append([]byte(nil), buffer[:n]...)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // the other direction ends with the same cause
	}
	_ = to.CloseWrite()
}
