package server

import (
	"context"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

func (s *server) listEnvironments(context.Context, wire.Empty) (wire.Environments, error) {
	environments, err := s.host.Environments()
	return wire.Environments{Environments: environments}, err
}

func (s *server) configureEnvironment(_ context.Context, p wire.EnvironmentConfigureParams) (thread.State, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.State, error) {
		err := open.Configure(p.EnvironmentID, p.Config)
		return open.State(), err
	})
}

func (s *server) searchFiles(ctx context.Context, p wire.FileSearchParams) (wire.FileMatches, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.FileMatches, error) {
		files, err := open.SearchFiles(ctx, p.Query)
		return wire.FileMatches{Files: files}, err
	})
}

func (s *server) listSkills(ctx context.Context, p wire.ThreadParams) (wire.Skills, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Skills, error) {
		skills, commands, warnings := open.Skills(ctx)
		return wire.Skills{Skills: skills, Commands: commands, Warnings: warnings}, nil
	})
}
