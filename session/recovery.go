package session

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/review"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
)

const doubtRecovered = "it may not be the agent's change: it was found only after a command was cut short"

// recordCrash notes that the checkpoints of the commands that were running when a sidecar died are lost.
func (s *Session) recordCrash(cutShort []*rollout.Record) {
	for _, record := range cutShort {
		command := record.Item.Command
		if policy.Analyze([]string{"sh", "-c", command.Line}, "").ReadOnly() {
			continue
		}
		id, cwd := record.Item.EnvironmentID, command.Cwd
		if selection, selected := settings.Find(s.version().Settings.Environments, id); selected && selection.Cwd != "" && selection.Cwd.Contains(cwd) {
			cwd = selection.Cwd
		}
		loss := review.Loss{ID: record.Item.ID, TurnID: record.TurnID, Origin: review.Origin{EnvironmentID: id, Cwd: cwd, ResolvedCwd: cwd}}
		s.edits.ledger.RecordLoss(loss, namedGaps(loss.Origin, []machine.Gap{{Path: command.Cwd, Reason: gapCrash}}))
	}
}

// recoverLosses asks a machine or, for nil, all of them what the commands whose checkpoints were lost have changed.
// That must come before anything else reads the record or changes those files.
func (s *Session) recoverLosses(ctx context.Context, only envs.Environment) {
	if len(s.edits.ledger.Losses()) == 0 {
		return
	}
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	for _, loss := range s.edits.ledger.Losses() {
		env, err := machines{s}.environment(loss.Origin)
		if err != nil || only != nil && env.ID() != only.ID() {
			continue
		}
		m := s.watchedMachine(env)
		if only == nil && m.unreached && env.Status().State != thread.Ready { // or each review would wait for it
			continue
		}
		if err = m.recover(ctx, loss); err != nil {
			s.host.log.Warn("no recovery", "thread", s.id, "environment", env.ID(), "error", err)
		}
		m.unreached = err != nil
	}
}

func (m *watchedMachine) recover(ctx context.Context, loss review.Loss) error {
	s := m.session
	ctx, cancel := context.WithTimeout(ctx, checkpointWait)
	defer cancel()
	if err := answers(ctx, m.env); err != nil {
		return err
	}
	found, err := m.env.Tree().Recover(ctx, s.id, loss.TurnID)
	if err != nil {
		return err
	} else if found == nil {
		s.edits.ledger.Answered(loss, false)
		return nil
	}
	origin := loss.Origin
	origin.Fingerprint = s.version().Manager.Fingerprint(origin.EnvironmentID)
	if files, err := m.env.Files().Read(ctx, []machine.Path{origin.Cwd}, 0, sandbox.Unconfined()); err == nil && files[0].Err == nil {
		origin.ResolvedCwd = files[0].Resolved
	}
	checkpoint, err := s.edits.ledger.Unrecorded(loss, *found)
	if err != nil {
		return err
	}
	m.store(loss.TurnID, origin, checkpoint, doubtRecovered, func([]review.CommandEdit) {})
	s.edits.ledger.Answered(loss, true)
	return nil
}
