package acp

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"agent-sidecar/internal/thread"
)

func (v *view) offerPort(e thread.PortListening) {
	v.remark("A command is listening. To open its port, send:\n" + fenced("", fmt.Sprintf("/forward %s:%d", e.EnvironmentID, e.Port)))
}

func (v *view) forward(ctx context.Context, argument string) error {
	if argument == "" {
		v.listForwards()
		return nil
	}
	ref, err := parsePortRef(argument)
	if err != nil {
		return err
	}
	opened, err := v.session.Forward(ctx, ref)
	if err == nil {
		v.remark(fmt.Sprintf("Port %d is at <%s>.", opened.Port, opened.URL))
	}
	return err
}

// unforward stops both directions, since the one word has no room to say which.
func (v *view) unforward(_ context.Context, argument string) error {
	ref, err := parsePortRef(argument)
	if err != nil {
		return err
	}
	err = v.session.StopForward(ref)
	if ref.Reverse = true; v.session.StopForward(ref) != nil && err != nil {
		return err
	}
	v.listForwards()
	return nil
}

func (v *view) listForwards() {
	var lines []string
	for _, f := range v.session.Forwards() {
		lines = append(lines, f.Describe())
	}
	if len(lines) == 0 {
		v.remark("No port is forwarded.")
	} else {
		v.remark(fenced("", strings.Join(lines, "\n")))
	}
}

func parsePortRef(argument string) (thread.PortRef, error) {
	id, number, _ := strings.Cut(argument, ":")
	port, err := strconv.Atoi(number)
	if err != nil {
		return thread.PortRef{}, thread.Errorf(thread.BadRequest, "%q is not ID:PORT, such as devbox:3000", argument)
	}
	return thread.PortRef{EnvironmentID: id, Port: port}, nil
}
