package server

import (
	"context"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

func (s *server) routeMachines(r *rpc.Routes) {
	rpc.HandleAsync(r, wire.MachineList, s.listMachines)
	rpc.HandleAsync(r, wire.MachineAdd, s.addMachine)
	rpc.HandleAsync(r, wire.MachineUse, s.useMachine)
	rpc.HandleAsync(r, wire.MachineRemove, s.removeMachine)
	rpc.HandleAsync(r, wire.JobList, s.listJobs)
	rpc.HandleAsync(r, wire.JobStop, s.stopJob)

	rpc.HandleAsync(r, wire.FileStat, atPath(s, (*session.UserPath).Stat))
	rpc.HandleAsync(r, wire.FileList, atPath(s, (*session.UserPath).List))
	rpc.HandleAsync(r, wire.FileLoad, atPath(s, (*session.UserPath).Load))
	rpc.HandleAsync(r, wire.FileWrite, s.writeFile)
}

func (s *server) listMachines(_ context.Context, p wire.ThreadParams) (wire.Machines, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Machines, error) {
		machines, err := open.Machines()
		return wire.Machines{Machines: machines}, err
	})
}

// changeMachines sends the thread's new state before the report.
func (s *server) changeMachines(ctx context.Context, threadID string, change func(*session.Session) (string, error)) (wire.Report, error) {
	defer s.flushEvents(ctx, threadID)
	return inThread(s, threadID, func(open *session.Session) (wire.Report, error) {
		report, err := change(open)
		return wire.Report{Report: report}, err
	})
}

func (s *server) addMachine(ctx context.Context, p wire.MachineAddParams) (wire.Report, error) {
	return s.changeMachines(ctx, p.ThreadID, func(open *session.Session) (string, error) { return open.AddMachine(ctx, p.NewMachine) })
}

func (s *server) useMachine(ctx context.Context, p wire.MachineUseParams) (wire.Report, error) {
	selection := thread.Selection{EnvironmentID: p.EnvironmentID, Mirror: p.Mirror}.In(p.Folder)
	return s.changeMachines(ctx, p.ThreadID, func(open *session.Session) (string, error) { return open.UseMachine(ctx, selection, p.Primary) })
}

func (s *server) removeMachine(ctx context.Context, p wire.MachineRemoveParams) (wire.Report, error) {
	return s.changeMachines(ctx, p.ThreadID, func(open *session.Session) (string, error) { return open.RemoveMachine(p.EnvironmentID, p.OnlyProject) })
}

func (s *server) listJobs(ctx context.Context, p wire.JobListParams) (wire.Jobs, error) {
	jobs, err := s.host.Jobs(ctx, p.EnvironmentID)
	return wire.Jobs{Jobs: jobs}, err
}

func (s *server) stopJob(ctx context.Context, p wire.JobParams) (wire.Empty, error) {
	return wire.Empty{}, s.host.StopJob(ctx, p.EnvironmentID, p.JobID)
}

// atPath returns a handler that does one thing with the path that a request names.
func atPath[R any](s *server, act func(*session.UserPath, context.Context) (R, error)) func(context.Context, wire.FileReadParams) (R, error) {
	return func(ctx context.Context, p wire.FileReadParams) (R, error) {
		return inThread(s, p.ThreadID, func(open *session.Session) (none R, _ error) {
			path, err := open.Locate(ctx, p.EnvironmentID, p.Path)
			if err != nil {
				return none, err
			}
			return act(path, ctx)
		})
	}
}

func (s *server) writeFile(ctx context.Context, p wire.FileWriteParams) (thread.FileInfo, error) {
	write := func(path *session.UserPath, ctx context.Context) (thread.FileInfo, error) {
		return path.Write(ctx, p.Data, p.Version)
	}
	return atPath(s, write)(ctx, p.FileReadParams)
}
