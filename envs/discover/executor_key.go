package discover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport/rendezvous"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/home"
)

// anyKey is the executor_public_key of a machine that has a new key at each start.
const anyKey = "any"

// checkKey refuses an executor whose key is not the configured one or, if none is, the first that was seen.
func (e *Entry) checkKey(offered string) error {
	switch e.ExecutorKey {
	case anyKey, offered:
		return nil
	case "":
		return e.checkKnownKey(offered)
	}
	return envs.WithRemedy(fmt.Errorf("the executor's key is %s, not the pinned %s", offered, e.ExecutorKey),
		"compare it with what the executor prints when it starts, before you change executor_public_key")
}

func (e *Entry) checkKnownKey(offered string) error {
	var pinned string
	known, err := e.knownKey()
	if err == nil {
		pinned, err = known.Pin(offered)
	}
	switch {
	case err != nil:
		return envs.WithRemedy(fmt.Errorf("cannot check the executor's key: %w", err),
			"set executor_public_key to what the executor prints when it starts")
	case pinned != offered:
		return envs.WithRemedy(fmt.Errorf("the executor's key has changed from %s to %s, so another machine may have taken its place", pinned, offered),
			"if that is the key that the executor prints when it starts, run: agent-sidecar env trust "+e.ID+" "+offered)
	}
	return nil
}

func (e *Entry) knownKey() (rendezvous.KnownKey, error) {
	dirs, err := home.Find()
	return rendezvous.NewKnownKey(dirs.State, e.Rendezvous, cmp.Or(e.RendezvousID, e.ID)), err
}

// Trust makes fingerprint the key that a machine behind a rendezvous must have.
func (s *Set) Trust(id, fingerprint string) error {
	i := slices.IndexFunc(s.Remotes, func(e Entry) bool { return e.ID == id && e.Rendezvous != "" })
	switch {
	case i < 0:
		return fmt.Errorf("there is no machine %q that is reached through a rendezvous", id)
	case s.Remotes[i].ExecutorKey != "":
		return fmt.Errorf("the key of %s is configured; change its executor_public_key instead", id)
	case !noise.IsFingerprint(fingerprint):
		return errors.New("the key must be what the executor prints when it starts: SHA256: and 43 characters")
	}
	known, err := s.Remotes[i].knownKey()
	if err != nil {
		return err
	}
	return known.Replace(fingerprint)
}
