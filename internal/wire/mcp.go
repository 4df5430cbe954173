package wire

// MCPLoginParams names one of a thread's MCP servers.
type MCPLoginParams struct {
	ThreadID string `json:"threadId"`
	Name     string `json:"name"`
}

// An MCPLoginPage is where the user signs in. Its URL is https, or http on loopback.
type MCPLoginPage struct {
	URL string `json:"url"`
}
