package thread

// LocalID is the reserved id of the machine that the sidecar runs on.
const LocalID = "local"

// Connection is how an environment's connection stands.
type Connection string

// An environment begins as Starting.
const (
	Starting     Connection = "starting"
	Ready        Connection = "ready"
	Reconnecting Connection = "reconnecting"
	Unreachable  Connection = "failed"
)
