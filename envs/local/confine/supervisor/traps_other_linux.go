//go:build !amd64

package supervisor

// sysRenameat is the number on arm64. On riscv64 no call has it.
const sysRenameat = 38

func oldAttributeTraps() []trap { return nil }

func (Config) oldFileTraps() []trap { return nil }
