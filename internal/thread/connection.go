package thread

// LocalID is the reserved id of the machine that the sidecar runs on.
const LocalID = "local"

// Connection is how an environment's connection stands.
type Connection string

// Another machine is Idle until a thread selects it.
const (
	Idle         Connection = "idle"
	Starting     Connection = "starting"
	Ready        Connection = "ready"
	Reconnecting Connection = "reconnecting"
	Unreachable  Connection = "failed"
)
