package listeners

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// A command is looked at every second at first, and less often once it has run for a while.
	quickPause, quickLooks = time.Second, 120
	slowPause              = 3 * time.Second

	// A server has to be seen so many times. Tests let the system choose their ports, from
	// firstEphemeral up, so a server on such a port has to last longer.
	looksForChosen, looksForEphemeral = 2, 6
	firstEphemeral                    = 32768

	// MaxReported is how many ports of one command are reported.
	MaxReported = 8
)

// Watch reports each port on which one of a command's processes keeps listening, once, until gone
// is closed. For a command that ends within a second it costs one timer.
func Watch(processes func() []int, gone <-chan struct{}, report func(port uint16)) {
	var w watch
	for look, pause := 1, quickPause; len(w.reported) < MaxReported; look++ {
		select {
		case <-time.After(pause):
		case <-gone:
			return
		}
		for _, port := range w.look(processes()) {
			report(port)
		}
		if look == quickLooks {
			pause = slowPause
		}
	}
}

type watch struct {
	seen     map[string]int // how many times each socket has been, by inode
	reported []uint16
}

// look reads the network's table, which is costly, only when a socket has just become old enough.
func (w *watch) look(pids []int) (news []uint16) {
	seen := map[string]int{}
	var holders []int
	for _, pid := range pids {
		for _, inode := range socketsOf(pid) {
			if _, inherited := seen[inode]; inherited {
				continue
			}
			seen[inode] = w.seen[inode] + 1
			if seen[inode] == looksForChosen || seen[inode] == looksForEphemeral {
				holders = append(holders, pid)
			}
		}
	}
	if w.seen = seen; len(holders) == 0 {
		return nil
	}
	for _, l := range inNetworkOf(holders[0]) { // a command's processes share one
		port, needed := l.Address.Port(), looksForChosen
		if port >= firstEphemeral {
			needed = looksForEphemeral
		}
		if seen[l.inode] >= needed && !slices.Contains(w.reported, port) && len(w.reported) < MaxReported {
			w.reported, news = append(w.reported, port), append(news, port)
		}
	}
	return news
}

func socketsOf(pid int) (inodes []string) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		target, _ := os.Readlink(dir + entry.Name())
		if inode, ok := strings.CutPrefix(target, "socket:["); ok {
			inodes = append(inodes, strings.TrimSuffix(inode, "]"))
		}
	}
	return inodes
}
