package server

import (
	"context"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func (s *server) routeModels(r *rpc.Routes) {
	rpc.HandleAsync(r, wire.ModelList, s.listModels)
	rpc.HandleAsync(r, wire.ModelCheck, s.checkModel)
	rpc.Handle(r, wire.ModelDefault, s.defaultModel)
	rpc.HandleAsync(r, wire.ModelSave, s.saveModel) // the keyring may ask the user
	rpc.HandleAsync(r, wire.ModelForgetKeys, s.forgetKeys)
}

func (s *server) listModels(ctx context.Context, _ wire.Empty) (wire.Providers, error) {
	providers, err := s.host.Providers(ctx)
	return wire.Providers{Providers: providers}, err
}

func (s *server) checkModel(ctx context.Context, p wire.ModelCheckParams) (wire.Models, error) {
	models, err := s.host.CheckModel(ctx, p.ModelSetup, p.Key)
	return wire.Models{Models: models}, err
}

func (s *server) defaultModel(context.Context, wire.Empty) (thread.ModelChoice, error) {
	return s.host.DefaultModel()
}

func (s *server) saveModel(_ context.Context, p wire.ModelSaveParams) (wire.Empty, error) {
	_, err := s.host.SaveModel(p.ModelSetup, p.Key)
	return wire.Empty{}, err
}

func (s *server) forgetKeys(_ context.Context, p wire.ForgetKeysParams) (wire.Empty, error) {
	return wire.Empty{}, s.host.ForgetKeys(p.Provider)
}
