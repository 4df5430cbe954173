package confine

import (
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/confine/seccomp"
	"agent-sidecar/envs/local/confine/supervisor"
	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/sandbox"
)

// seccompFilter returns a program with the bans that every back end needs, and then the given rules.
func seccompFilter(network sandbox.Reach, more []seccomp.Rule) []unix.SockFilter {
	// On any other architecture the first ban stops everything, so the probe fails.
	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64}
	const x32Calls = 0x40000000
	call := seccomp.Number
	rules := []seccomp.Rule{
		seccomp.Ban(seccomp.Architecture.IsNot(native[runtime.GOARCH])),
		seccomp.Ban(call.HasAny(x32Calls)),
		seccomp.Ban(call.Is(unix.SYS_IO_URING_SETUP)), // its operations are not filtered
		seccomp.Ban(call.Is(unix.SYS_KEYCTL)),         // the user's keyrings
		seccomp.Ban(call.Is(unix.SYS_ADD_KEY)),
		seccomp.Ban(call.Is(unix.SYS_REQUEST_KEY)),
		seccomp.Ban(call.Is(unix.SYS_IOCTL), seccomp.Argument(1).Is(unix.TIOCSTI)),
		seccomp.Ban(call.Is(unix.SYS_IOCTL), seccomp.Argument(1).Is(unix.TIOCLINUX)),
	}
	if network != sandbox.Open { // a namespace does not hold other families, such as vsock
		family := seccomp.Argument(0)
		rules = append(rules, seccomp.Ban(call.Is(unix.SYS_SOCKET),
			family.IsNot(unix.AF_UNIX), family.IsNot(unix.AF_INET), family.IsNot(unix.AF_INET6), family.IsNot(unix.AF_NETLINK)))
	}
	return seccomp.Compile(append(rules, more...))
}

// banUnixDatagrams forbids the sockets that can send to any path with no connect for the supervisor to judge.
func banUnixDatagrams() (rules []seccomp.Rule) {
	const kindMask = 0xf
	family, kind := seccomp.Argument(0), seccomp.Argument(1)
	for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		rules = append(rules, seccomp.Ban(seccomp.Number.Is(call), family.Is(unix.AF_UNIX),
			kind.IsNot(unix.SOCK_STREAM).Masked(kindMask), kind.IsNot(unix.SOCK_SEQPACKET).Masked(kindMask)))
	}
	return rules
}

// record has the command's changes recorded, unless it may write everywhere.
func (c *Confinement) record() *ledger.Author {
	if c.profile.Writes() && !c.profile.WritesEverywhere() {
		c.author = ledger.Join()
	}
	return c.author
}

// supervise starts a supervisor, and hands the command the filter and the channel that lead to it.
func (c *Confinement) supervise(cmd *exec.Cmd, config supervisor.Config, program []unix.SockFilter) (filterFD, channelFD string, err error) {
	config.RefusedInTemp = c.noteRefusedInTemp
	filter, err := filterFile(program)
	if err != nil {
		return "", "", err
	}
	filterFD = c.inherit(cmd, filter)
	if config.Profile = c.profile; config.Author != nil {
		config.Sentry = c.sentry
	}
	channel, stop, err := supervisor.Start(config)
	if err != nil {
		return "", "", err
	}
	c.files = append(c.files, stop)
	return filterFD, c.inherit(cmd, channel), nil
}

// filterFile returns a file that holds a program, ready to be read.
func filterFile(program []unix.SockFilter) (*os.File, error) { return seccomp.File(program) }
