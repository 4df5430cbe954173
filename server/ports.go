package server

import (
	"context"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

func (s *server) routePorts(r *rpc.Routes) {
	rpc.Handle(r, wire.PortList, s.listPorts)
	rpc.HandleAsync(r, wire.PortForward, s.forwardPort)
	rpc.HandleAsync(r, wire.PortStop, s.stopPort)
}

func (s *server) listPorts(_ context.Context, p wire.ThreadParams) (wire.Forwards, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Forwards, error) {
		return wire.Forwards{Forwards: open.Forwards()}, nil
	})
}

func (s *server) forwardPort(ctx context.Context, p wire.PortParams) (thread.Forward, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.Forward, error) {
		return open.Forward(ctx, p.PortRef)
	})
}

func (s *server) stopPort(_ context.Context, p wire.PortParams) (wire.Empty, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Empty, error) {
		return wire.Empty{}, open.StopForward(p.PortRef)
	})
}
