package execproto

// CanMirror is the capability for the streams of a mirror, for MirrorAwait, and for a process's after.
const CanMirror = "mirrors"

// MirrorAwait is a notification from the client. Later messages are read once that push has ended.
const MirrorAwait = "mirror/await"

// MirrorAwaitParams name a push that has been sent whole.
type MirrorAwaitParams struct {
	PushID string `json:"pushId"`
}
