package envs

// RemoteOptions, Remote and NewRemote let the tests that need package
// execserver, which imports this one, make a remote Environment.
type (
	RemoteOptions = remoteOptions
	Remote        = remote
)

var NewRemote = newRemote
