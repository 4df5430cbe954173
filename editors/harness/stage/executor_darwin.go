package stage

import "syscall"

// attributes leave an exec-server in our process group, since nothing else would end it with this process.
func attributes() *syscall.SysProcAttr { return nil }
