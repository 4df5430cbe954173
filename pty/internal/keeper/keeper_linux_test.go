package keeper

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// As on macOS, this keeper hears of the death of a command's leader, and of no other.
func TestAKeeperThatHearsOfNoOrphanStillSeesThemGo(t *testing.T) {
	for _, ending := range []string{"by itself", "terminated", "with the keeper"} {
		t.Run(ending, func(t *testing.T) {
			becomeKeeper()
			sockets, err := socketPair()
			require.NoError(t, err)
			near, err := newConn(sockets[0])
			require.NoError(t, err)
			defer near.Close()
			far, err := newConn(sockets[1])
			require.NoError(t, err)
			defer far.Close()
			require.NoError(t, near.socket.SetReadDeadline(time.Now().Add(time.Minute)))
			expect := func(op Op) Message {
				message, err := near.Receive()
				require.NoError(t, err)
				require.Equal(t, op, message.Op)
				return message
			}

			deaths, done := make(chan os.Signal), make(chan struct{})
			go func() {
				defer close(done)
				newKeeper(far, false).keep(deaths)
			}()
			input, hold, err := os.Pipe()
			require.NoError(t, err)
			defer input.Close()
			defer hold.Close()
			require.NoError(t, near.Send(Message{Op: Start, Job: 1, Command: Command{
				Program: "/bin/sh", Dir: "/", Argv: []string{"sh", "-c", "read line <&3 &"}, Files: []*os.File{input, input, input, input},
			}}))
			var info unix.Siginfo
			require.NoError(t, unix.Waitid(unix.P_PID, int(expect(Started).Value), &info, unix.WEXITED|unix.WNOWAIT, nil))
			deaths <- syscall.SIGCHLD
			expect(Exited)

			switch ending {
			case "by itself":
				require.NoError(t, hold.Close())
			case "terminated":
				require.NoError(t, near.Send(Message{Op: Terminate, Job: 1}))
			default:
				require.NoError(t, near.CloseWrite())
			}
			expect(Gone)
			_ = near.CloseWrite()
			<-done
		})
	}
}
