// Package supervisor enforces the parts of a sandbox that Landlock or bubblewrap cannot express,
// and records which files a command changes.
//
// A seccomp filter stops a command's system calls, and threads of the executor answer them.
//
// A command can change its memory, its descriptors and its links while a call waits.
// So each call ends in one of three ways, none of which trusts an earlier look:
//
//   - It is refused.
//   - It continues, if the kernel will keep it in bounds whatever it says by then.
//   - The supervisor performs it, on descriptors that it has opened and judged itself.
package supervisor
