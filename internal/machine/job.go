package machine

// A Job is a command that outlives whoever started it.
type Job struct {
	// ID is chosen by the client, so that it is on record before the job runs.
	ID string `json:"jobId"`

	// These only describe the job in a list.
	ThreadID      string `json:"threadId"`
	EnvironmentID string `json:"environmentId"`
	Line          string `json:"line"`

	Hosts Hosts `json:"hosts,omitzero"`
}

// Hosts are what a confined job may reach while nobody is attached to answer its dials.
type Hosts struct {
	// Allow is the network allow-list.
	Allow []string `json:"allow,omitempty"`
	// Decided overrides it. Its keys are made by HostKey.
	Decided map[string]bool `json:"decided,omitempty"`
}

// HostKey names a canonical host in Hosts.Decided.
func HostKey(protocol, host string) string { return protocol + "://" + host }
