package model

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/version"
)

// transport is used without an http.Client, which would follow redirects with the key.
var transport = sync.OnceValue(func() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.ReadBufferSize, t.WriteBufferSize = 32<<10, 32<<10
	t.MaxIdleConnsPerHost = 8
	return t
})

type client struct {
	name    string
	format  format
	preset  preset // zero for a provider that has only a table
	base    *url.URL
	header  http.Header
	secrets []string
	account string // a digest of where requests go, and as whom

	requestRetries, streamRetries int
	idleTimeout                   time.Duration
}

func newClient(name string, p Provider, known preset, key string, getenv func(string) string) (*client, error) {
	base, err := parseBaseURL(p.BaseURL)
	if err != nil {
		return nil, err
	}
	if p.WireAPI == Anthropic && !strings.HasSuffix(base.Path, "/v1") {
		base.Path += "/v1" // Anthropic's own tools leave it out
	}
	query := base.Query()
	for name, value := range p.QueryParams {
		query.Set(name, value)
	}
	base.RawQuery = query.Encode()

	if !known.servesAt(p.BaseURL) {
		known.prices = nil // a proxy has prices of its own
	}

	c := &client{
		name: name, preset: known, format: formatOf(p.WireAPI), base: base,
		secrets:        p.secrets(key, getenv),
		requestRetries: *cmp.Or(p.RequestMaxRetries, new(4)),
		streamRetries:  *cmp.Or(p.StreamMaxRetries, new(5)),
		idleTimeout:    time.Duration(cmp.Or(p.StreamIdleTimeoutMs, 300_000)) * time.Millisecond,
	}
	c.account = digest(c.format.path(), base.Host, base.Path, strings.Join(distinct(slices.Clone(c.secrets)), " "))
	c.header, err = c.headers(p, key, getenv)
	return c, err
}

func (c *client) headers(p Provider, key string, getenv func(string) string) (http.Header, error) {
	header := http.Header{"User-Agent": {"agent-sidecar/" + version.Version}}
	if password, ok := c.base.User.Password(); ok {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(c.base.User.Username()+":"+password)))
	}
	c.format.authorize(header, key)
	for name, value := range p.HTTPHeaders {
		header.Set(name, value)
	}
	for name, variable := range p.EnvHTTPHeaders {
		if value := strings.TrimSpace(getenv(variable)); value != "" {
			header.Set(name, value)
		}
	}
	for name := range header {
		if strings.ContainsFunc(header.Get(name), unicode.IsControl) {
			return nil, fmt.Errorf("the value for the header %s has a line break or another control character in it", name)
		}
	}
	return header, nil
}

func (c *client) Stream(ctx context.Context, req Request, observe func(Event)) (response Response, err error) {
	if observe == nil {
		observe = func(Event) {}
	}
	if req.Memo == nil {
		req.Memo = new(Memo)
	}
	origin := digest(c.account, req.Model.Name)
	req.Memo.address(origin, c.preset.quirks|familyOf(req.Model.Name).quirks)
	var spent float64 // an attempt that fails is charged for too
	proven := req.Memo.dialect.quirks
	defer func() {
		if response.Usage.CostUSD = spent; err != nil {
			req.Memo.adopt(proven) // a concession that did not help was a wrong guess
		}
	}()
	for attempt := 1; ; attempt++ {
		body, err := req.Memo.body(c.format, &req)
		if err != nil {
			return Response{}, err
		}
		reply := &draft{observe: observe}
		f := c.attempt(ctx, body, &req, reply)
		spent += c.preset.prices.cost(req.Model, reply.Usage)
		if f == nil {
			req.Memo.images.confirm(req.History)
			return reply.finish(req.History, origin), nil
		}
		if ctx.Err() != nil {
			return Response{}, ctx.Err()
		}
		retry := &Retry{Attempt: attempt, MaxAttempts: c.requestRetries, Cause: c.sign(f)}
		if f.midStream {
			retry.MaxAttempts = c.streamRetries
		}
		switch {
		case req.Memo.concede(f, c.format, &req):
			retry.MaxAttempts = max(attempt, retry.MaxAttempts)
		case !f.transient || retry.MaxAttempts == 0:
			return Response{}, f
		case attempt > retry.MaxAttempts:
			return Response{}, fmt.Errorf("%w (after %d attempts)", f, attempt)
		default:
			retry.Wait = *cmp.Or(f.retryAfter, new(backoff(attempt)))
		}
		observe(Event{Retry: retry})
		select {
		case <-time.After(retry.Wait):
		case <-ctx.Done():
			return Response{}, ctx.Err()
		}
	}
}

// backoff doubles from 200 ms to about half a minute, with jitter.
func backoff(attempt int) time.Duration {
	wait := 200 * time.Millisecond << min(attempt-1, 7)
	return wait + rand.N(wait/4)
}

// sign makes a fault fit to be shown and stored.
func (c *client) sign(f *fault) *fault {
	f.provider = c.name
	f.message = redact(f.message, c.secrets)
	if len(f.message) > maxMessage {
		f.message = f.message[:maxMessage] + "…"
	}
	f.message = strings.ToValidUTF8(f.message, "")
	return f
}

func (c *client) Models(ctx context.Context) ([]string, error) {
	request := c.newRequest(ctx, http.MethodGet, "models")
	if c.format == (anthropicFormat{}) {
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&limit=1000", "&")
	}
	reply, err := transport().RoundTrip(request)
	if err != nil {
		return nil, c.sign(c.unreachable(err))
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, c.sign(httpFault(reply))
	}
	var list struct {
		Data []struct {
			ID string `json:"id"`
		} `json:"data"`
	}
	if err := json.UnmarshalRead(io.LimitReader(reply.Body, maxEvent), &list, lenient()); err != nil {
		return nil, c.sign(&fault{message: "its list of models cannot be read; check base_url: " + err.Error()})
	}
	var names []string
	for _, m := range list.Data {
		names = append(names, strings.TrimPrefix(m.ID, c.preset.listPrefix))
	}
	return distinct(names), nil
}

func (c *client) newRequest(ctx context.Context, method, path string) *http.Request {
	target := *c.base
	target.Path, target.RawPath = target.Path+"/"+path, ""
	return (&http.Request{Method: method, URL: &target, Header: c.header.Clone()}).WithContext(ctx)
}

func (c *client) unreachable(err error) *fault {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &fault{message: fmt.Sprintf("no answer from %s: %v", c.base.Host, err), transient: !untrusted}
}
