package execserver

import (
	"context"
	"time"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/rpc"
)

// mirrorWait keeps a push that was not sent whole from holding up its link for ever.
const mirrorWait = time.Minute

// serveMirrors routes mirror/await, whose handler holds up the next message on purpose.
func (c *connection) serveMirrors(routes *rpc.Routes) {
	rpc.Listen(routes, execproto.MirrorAwait, func(ctx context.Context, params execproto.MirrorAwaitParams) error {
		ctx, cancel := context.WithTimeout(ctx, mirrorWait)
		defer cancel()
		if err := c.server.local.Mirrors().QueueBehind(ctx, params.PushID); err != nil {
			c.cancel() // rather than let a read overtake the push
		}
		return nil
	})
}
