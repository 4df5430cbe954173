package execserver

import "agent-sidecar/internal/rpc"

// serveFiles routes fs/* for one connection, which calls stop when it is over.
func serveFiles(*rpc.Routes) (stop func()) { return func() {} }

func fileCapabilities() []string { return nil }
