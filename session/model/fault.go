package model

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// maxWait is the longest Retry-After that is sat out. A longer one is a spent quota.
	maxWait = time.Minute
	// maxMessage bounds what is quoted of a server's complaint.
	maxMessage = 1000
)

// A fault is why one attempt failed.
type fault struct {
	provider string
	status   int // of an HTTP refusal
	code     string
	param    string
	message  string

	transient bool
	midStream bool
	// declined means that the model would not answer, and garbled that its server could not parse
	// what it wrote. The message is then about the subject, not the request's form.
	declined, garbled bool
	retryAfter        *time.Duration
}

func (f *fault) Error() string {
	text := f.provider + ": "
	if f.status != 0 {
		text += fmt.Sprintf("HTTP %d: ", f.status)
	}
	text += f.message
	if !f.transient && f.retryAfter != nil && *f.retryAfter > 0 {
		text += " (try again after " + time.Now().Add(*f.retryAfter).Format("15:04 MST on 2 January") + ")"
	}
	return text
}

// ErrNoListing matches the error of Models from a server that has no such list.
var ErrNoListing = errors.New("the server does not list its models")

// ErrDeclined matches the error of a request that the model, or its provider's filter, would not answer.
var ErrDeclined = errors.New("the model would not answer")

func (f *fault) Is(target error) bool {
	return target == ErrContextFull && f.contextFull() || target == ErrDeclined && f.declined ||
		target == ErrNoListing && (f.status == http.StatusNotFound || f.status == http.StatusMethodNotAllowed)
}

// aboutContent reports whether the server may be objecting to a part of the request.
func (f *fault) aboutContent() bool {
	if f.declined || f.garbled || f.contextFull() {
		return false
	}
	switch f.status {
	case 0:
		return f.midStream && !f.transient
	case http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	}
	return false
}

func (f *fault) quotaSpent() bool {
	return f.status == http.StatusPaymentRequired || f.retryAfter != nil && *f.retryAfter > maxWait ||
		mentions(f.code, "insufficient_quota", "usage_limit", "usage_not_included", "billing", "spend_limit", "perday")
}

// streamFault is a complaint that came as an event.
func streamFault(data []byte) *fault {
	f := parseFault(data)
	f.transient = f.garbled || !f.declined && !f.contextFull() && !f.quotaSpent() &&
		!mentions(f.code, "invalid", "image", "policy", "residency", "authentication", "permission", "not_found", "400", "401", "403", "404")
	return f
}

// httpFault is a reply that is not the one asked for.
func httpFault(reply *http.Response) *fault {
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 64<<10))
	f := parseFault(body)
	f.status = reply.StatusCode
	f.message = cmp.Or(f.message, http.StatusText(f.status))
	f.retryAfter = cmp.Or(retryAfter(reply.Header), f.retryAfter)
	switch {
	case f.status < 300:
		f.message = "the reply is not a model's; check base_url and wire_api. It says: " + f.message
	case f.status < 400:
		f.message = "the server redirects, and a key is sent to no other address; change base_url"
	case f.status == http.StatusNotFound:
		f.message += " (check the model's name, base_url and wire_api)"
	case f.garbled, f.status == http.StatusRequestTimeout, f.status == http.StatusConflict, f.status == http.StatusTooManyRequests, f.status >= 500:
		f.transient = !f.contextFull() && !f.quotaSpent() && reply.Header.Get("X-Should-Retry") != "false"
	}
	return f
}

func retryAfter(header http.Header) *time.Duration {
	value := header.Get("Retry-After")
	if wait := cmp.Or(parseWait(header.Get("Retry-After-Ms"), time.Millisecond), parseWait(value, time.Second)); wait != nil {
		return wait
	}
	if at, err := http.ParseTime(value); err == nil {
		return new(max(0, time.Until(at)))
	}
	return nil
}

func filtered() *fault {
	return &fault{message: "its content filter stopped the reply", declined: true}
}

// stoppedEarly is a reply that ended for a reason other than being complete or too long.
func stoppedEarly(reason string) *fault {
	return &fault{message: "the reply stopped early, for the reason " + reason, transient: true}
}
