package jobhost

import (
	"context"
	"fmt"
	"slices"
	"time"

	"agent-sidecar/envs/job"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	// answerWait is how long a dial to an allowed host waits for a client, whose laptop may be asleep.
	answerWait = 5 * time.Second
	// maxRefusals is how many refused hosts are named in the output.
	maxRefusals = 64
)

// dials holds a job's connections until they are decided.
type dials struct {
	hosts   machine.Hosts
	open    map[string]openDial // by id
	refused map[string]bool     // hosts that the output has named
}

type openDial struct {
	machine.Dial
	asked *attachment
}

func newDials(hosts machine.Hosts) dials {
	return dials{hosts: hosts, open: map[string]openDial{}, refused: map[string]bool{}}
}

func (d *dials) alreadyAllowed(dial machine.Dial) bool {
	if allow, decided := d.hosts.Decided[machine.HostKey(dial.Protocol, sandbox.CanonicalHost(dial.Host))]; decided {
		return allow
	}
	return sandbox.Network{Allow: d.hosts.Allow}.Allows(dial.Host)
}

// dialLocked asks the thread that attached last: an earlier one may have lost its link unnoticed.
func (h *host) dialLocked(dial machine.Dial) {
	for _, a := range slices.Backward(h.attachments) {
		if a.viewer {
			continue
		}
		a.dials, h.dials.open[dial.ID] = append(a.dials, job.Dial(dial)), openDial{dial, a}
		time.AfterFunc(answerWait, func() {
			h.update(func() {
				if h.dials.alreadyAllowed(dial) {
					h.answerLocked(a, dial.ID, true)
				}
			})
		})
		return
	}
	h.decideAloneLocked(dial)
}

func (h *host) answerLocked(from *attachment, id string, allow bool) {
	if h.dials.open[id].asked == from {
		delete(h.dials.open, id)
		_ = h.process.AnswerDial(context.Background(), id, allow)
	}
}

func (h *host) abandonDialsLocked(gone *attachment) {
	for id, dial := range h.dials.open {
		if dial.asked == gone {
			delete(h.dials.open, id)
			h.decideAloneLocked(dial.Dial)
		}
	}
}

// decideAloneLocked grants nothing new. It names a refused host, since programs seldom do.
func (h *host) decideAloneLocked(dial machine.Dial) {
	allow := h.dials.alreadyAllowed(dial)
	if !allow && !h.dials.refused[dial.Host] && len(h.dials.refused) < maxRefusals {
		h.dials.refused[dial.Host] = true
		h.printLocked(chunk{data: fmt.Appendf(nil, "\r\n[a connection to %q was refused: nobody was attached to allow it]\r\n", dial.Host)})
	}
	_ = h.process.AnswerDial(context.Background(), dial.ID, allow)
}
