package session

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
	"agent-sidecar/session/web"
)

// A smallWeb is all that a rig can fetch from: whatever address is dialled, one server on loopback answers.
type smallWeb struct {
	mu      sync.Mutex
	lookups []string
	visits  []string // hosts
}

var longPage = strings.Repeat("A line about naïve cafés.\n", 4000)

func serveWeb(r *rig) *smallWeb {
	w := &smallWeb{}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		w.mu.Lock()
		w.visits = append(w.visits, request.Host)
		w.mu.Unlock()
		assert.Empty(r.t, request.Header.Get("Referer")+request.Header.Get("Cookie")+request.Header.Get("Authorization"))
		switch request.URL.Path {
		case "/moved":
			out.Header().Set("Set-Cookie", "a=b")
			http.Redirect(out, request, request.FormValue("to"), http.StatusFound)
		case "/loop":
			http.Redirect(out, request, "/loop", http.StatusFound)
		case "/long":
			_, _ = io.WriteString(out, longPage)
		case "/missing":
			http.Error(out, "no such guide", http.StatusNotFound)
		case "/silent":
			<-request.Context().Done()
		case "/packed":
			out.Header().Set("Content-Encoding", "gzip")
			packer, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
			_, _ = packer.Write(make([]byte, 11<<20))
			_ = packer.Close()
		default:
			_, _ = io.WriteString(out, "<html><nav>Menu</nav><h1>The page</h1>")
		}
	}))
	r.t.Cleanup(server.Close)
	r.host.web = web.Client{
		Timeout: time.Minute,
		Proxy:   func(*http.Request) (*url.URL, error) { return nil, nil },
		Lookup: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.lookups = append(w.lookups, host)
			public, loopback := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("127.0.0.1")
			switch host {
			case "inward.test", "localhost", "127.0.0.1":
				return []netip.Addr{loopback}, nil
			case "mixed.test":
				return []netip.Addr{public, netip.AddrFrom16(loopback.As16())}, nil
			case "intranet.test":
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			case "unknown.test":
				return nil, errors.New("no such host")
			}
			return []netip.Addr{public}, nil
		},
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
	}
	return w
}

func (w *smallWeb) seen() (lookups, visits string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.lookups, " "), strings.Join(w.visits, " ")
}

func fetch(address string) scripted.Reply { return scripted.Use("web_fetch", args{"url": address}) }

// answerAll answers each approval alike, and returns the titles so far.
func (r *rig) answerAll(decision thread.Decision) (asked *[]string) {
	asked = new([]string)
	r.approve = func(_ context.Context, a thread.Approval) (thread.Answer, error) {
		*asked = append(*asked, a.Title)
		return thread.Answer{Decision: decision}, nil
	}
	return asked
}

func TestAFetchCanDoNothingThatItsTurnCouldNot(t *testing.T) {
	const (
		page       = "# The page"
		never      = "approval_policy = 'never'\n"
		allowDocs  = "network.allow = ['docs.test']\n"
		allowAll   = "network.allow = ['*.test']\n"
		askOther   = "Fetch a page from other.test:80?"
		toOther    = "http://docs.test/moved?to=http://other.test/"
		isLoopback = "leads to the local address 127.0.0.1"
		isPrivate  = "on the user's own machine or network"
		isSecret   = "holds a secret or its placeholder"
	)
	for _, c := range []struct {
		name, config, url string
		plan              bool
		box               string // if set, the thread has only that machine, with these rules of its own
		answer            thread.Decision

		asked, visits, result string
		lookups               string // if they differ from the visits
	}{
		{name: "a listed host", config: allowDocs, url: "http://DOCS.test./", lookups: "docs.test", visits: "DOCS.test.", result: page},
		{name: "an unlisted host, accepted", url: "http://other.test/", answer: thread.Accept, asked: askOther, visits: "other.test", result: page},
		{name: "an unlisted host, declined", url: "http://other.test/", asked: askOther, result: "The user declined"},
		{name: "never", config: never + allowDocs, url: "http://other.test/", result: "the approval policy is never"},
		{name: "never, with no host to reach", config: never, url: "http://other.test/", result: `"web_fetch" is not available`},
		{name: "turned off", config: "web_fetch = false\n" + allowDocs, url: "http://docs.test/", result: `"web_fetch" is not available`},
		{name: "full access", config: unconfined, url: "http://other.test/", visits: "other.test", result: page},
		{name: "plan mode has no full access", config: unconfined + allowDocs, plan: true, url: "http://other.test/", result: "the approval policy is never"},
		{name: "plan mode asks", plan: true, url: "http://other.test/", asked: askOther, result: "The user declined"},
		{name: "plan mode reads a listed host", config: allowDocs, plan: true, url: "http://docs.test/", visits: "docs.test", result: page},
		{name: "a forbidden host", config: allowAll, url: "http://evil.test/", result: "forbidden rule for `evil.test`"},
		{name: "a forbidden host under full access", config: unconfined, url: "http://Evil.Test.:81/", result: "forbidden rule for `evil.test`"},
		{name: "a prompt rule", config: allowAll, url: "http://wary.test/", asked: "Fetch a page from wary.test:80?", result: "The user declined"},

		{name: "a redirect on the host", url: "http://other.test/moved?to=/", answer: thread.Accept, asked: askOther, visits: "other.test other.test", result: page},
		{name: "a redirect, accepted", config: allowDocs, url: toOther, answer: thread.Accept,
			asked: "Follow a redirect from docs.test to other.test:80?", visits: "docs.test other.test", result: "[The text of http://other.test/]\n" + page},
		{name: "a redirect, declined", config: allowDocs, url: toOther,
			asked: "Follow a redirect from docs.test to other.test:80?", visits: "docs.test", result: "not followed. The user declined"},
		{name: "a redirect under never", config: never + allowDocs, url: toOther, visits: "docs.test", result: "the approval policy is never"},
		{name: "a redirect to a forbidden host", config: allowAll, url: "http://docs.test/moved?to=//evil.test/", visits: "docs.test", result: "forbidden rule"},
		{name: "a redirect to a file", config: allowAll, url: "http://docs.test/moved?to=file:///a.txt", visits: "docs.test", result: "only http and https"},
		{name: "a redirect to loopback", config: never + allowAll, url: "http://docs.test/moved?to=http://127.0.0.1/", visits: "docs.test", result: "does not have 127.0.0.1"},

		{name: "a name for loopback", config: allowAll, url: "http://inward.test/", lookups: "inward.test", result: isLoopback},
		{name: "a name with one such address", config: unconfined, url: "http://mixed.test/", lookups: "mixed.test", result: isLoopback},
		{name: "a redirect to such a name", config: allowAll, url: "http://docs.test/moved?to=//inward.test/", lookups: "docs.test inward.test", visits: "docs.test", result: isLoopback},
		{name: "localhost as itself", url: "http://localhost/", answer: thread.Accept, asked: "Fetch a page from localhost:80?", visits: "localhost", result: page},
		{name: "a private address", config: allowAll, url: "http://intranet.test/", visits: "intranet.test", result: page},

		{name: "another machine's list", config: never, box: "network.allow = ['docs.test']", url: "http://docs.test/", visits: "docs.test", result: page},
		{name: "its list under full access", config: unconfined, box: "network.allow = ['docs.test']", url: "http://other.test/", result: "the approval policy is never"},
		{name: "its rules", config: allowAll, box: `rules = 'network_rule("docs.test", "http", "deny")'`, url: "http://docs.test/", result: "forbidden rule"},
		{name: "localhost, which is not its own", config: unconfined, box: "#", url: "http://localhost/", result: isPrivate},
		{name: "a network that is not its own", config: unconfined, box: "#", url: "http://intranet.test/", lookups: "intranet.test", result: isPrivate},

		{name: "a secret", config: allowAll, url: "http://docs.test/?q=Zk39/dkQ+0x7Lm2p", result: isSecret},
		{name: "an encoded secret", config: allowAll, url: "http://docs.test/?bad=%&q=Zk39%2FdkQ%2b0x7Lm2p", result: isSecret},
		{name: "a secret as a name", config: allowAll, url: "http://w8Rt5uYq1zXc.test/", result: isSecret},
		{name: "a placeholder", config: allowAll, url: "http://docs.test/%5Bsecret%3A5f1c09ab%5D", result: isSecret},
		{name: "a password", config: allowAll, url: "http://me@docs.test/", result: "cannot hold a user"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.config, map[string]string{
				"home/rules/web.rules": "network_rule('evil.test', 'http', 'deny')\nnetwork_rule('wary.test', 'http', 'prompt')",
				"local/.env":           "API_SECRET=Zk39/dkQ+0x7Lm2p\nDB_PASSWORD=w8Rt5uYq1zXc\n",
			})
			w, asked := serveWeb(r), r.answerAll(c.answer)
			var update thread.Update
			if c.plan {
				update.Mode = new(thread.PlanMode)
			}
			if c.box != "" {
				r.addRemote("box", "", c.box)
				update.Environments = &[]thread.Selection{{EnvironmentID: "box"}}
			}
			assert.Contains(t, r.start(update).turn("look it up", fetch(c.url), done()).LastResult(), c.result)

			lookups, visits := w.seen()
			assert.Equal(t, c.asked, strings.Join(*asked, " "))
			assert.Equal(t, c.visits, visits)
			if c.lookups == "" {
				c.lookups = c.visits
			}
			assert.Equal(t, c.lookups, lookups, "a name that is looked up has left the machine")
		})
	}
}

func TestASecretThatTheUserTypedDoesNotGoToTheWeb(t *testing.T) {
	r := newRig(t, unconfined, nil)
	w := serveWeb(r)
	last := r.turn("use DB_PASSWORD=w8Rt5uYq1zXc", scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		return fetch("http://docs.test/" + regexp.MustCompile(`\[secret:[0-9a-f]{8}]`).FindString(strings.Join(request.Texts(model.User), "")))
	}}, done())
	assert.Contains(t, last.LastResult(), "holds a secret")
	lookups, _ := w.seen()
	assert.Empty(t, lookups)
}

func TestAnAnswerAboutAHostLastsAsLongAsItSays(t *testing.T) {
	r := newRig(t, "", nil)
	serveWeb(r)
	for i, step := range []struct {
		answer    thread.Decision
		asks      int
		newThread bool
	}{
		{thread.Accept, 2, false}, {thread.AcceptForThread, 1, false}, {thread.Decline, 0, false},
		{thread.AcceptAlways, 1, true}, {thread.Decline, 0, true},
	} {
		if step.newThread {
			r.start(thread.Update{})
		}
		asked := r.answerAll(step.answer)
		assert.Contains(t, r.turn("go", fetch("http://docs.test/a"), fetch("http://docs.test/b"), done()).LastResult(), "The page", i)
		assert.Len(t, *asked, step.asks, i)
	}
}

func TestALongPageComesInPartsFromOneRequest(t *testing.T) {
	r := newRig(t, "", nil)
	w, asked := serveWeb(r), r.answerAll(thread.Accept)
	part := regexp.MustCompile(`(?s)^\[The text of \S+]\n(.*?)(?:\n\[Bytes \d+ to \d+ of \d+\. For more, use offset (\d+)\.])?$`)
	var whole string
	r.model.Otherwise(scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		found := part.FindStringSubmatch(request.LastResult())
		whole += found[1]
		if offset, err := strconv.Atoi(found[2]); err == nil {
			return scripted.Use("web_fetch", args{"url": "http://docs.test/long", "offset": offset})
		}
		return done()
	}})
	assert.Len(t, r.turn("go", fetch("http://docs.test/long")).Results(), 3)
	assert.Equal(t, longPage, whole)
	_, visits := w.seen()
	assert.Equal(t, "docs.test", visits)
	assert.Len(t, *asked, 1)
}

func TestAFetchThatFailsSaysWhy(t *testing.T) {
	r := newRig(t, unconfined, nil)
	serveWeb(r)
	for address, cause := range map[string]string{
		"http://docs.test/missing": "404 Not Found\nno such guide",
		"http://docs.test/loop":    "limit of 10 redirects",
		"http://docs.test/packed":  "limit of 10 MiB",
		"http://unknown.test/":     "no such host",
		"http://bücher.test/":      "not a host in ASCII",
	} {
		assert.Contains(t, r.turn("go", fetch(address), done()).LastResult(), cause)
	}
	r.host.web.Timeout = 50 * time.Millisecond
	assert.Contains(t, r.turn("go", fetch("http://docs.test/silent"), done()).LastResult(), "longer than the limit of 50ms")
}

func TestTheDefinitionOfWebFetchIsSmall(t *testing.T) {
	with, without := newRig(t, "", nil).turn("go", done()), newRig(t, "web_fetch = false", nil).turn("go", done())
	definition := regexp.MustCompile(`\{"type":"function","name":"web_fetch".*?"strict":false},?`).Find(with.Body)
	require.NotEmpty(t, definition)
	assert.LessOrEqual(t, len(definition), 450)
	assert.NotContains(t, without.ToolNames(), "web_fetch")
	assert.NotContains(t, with.ToolNames(), "web_search", "it is off until the user turns it on")
	t.Log(len(definition), "bytes")
}

func TestTheProviderSearchesTheWeb(t *testing.T) {
	search := scripted.Use("web_search", args{"query": "go 1.26 notes"})
	found := scripted.Reply{
		Text: []string{"It is out."}, Sources: []model.Source{{Title: "Notes", URL: "https://docs.test/notes"}}, Usage: thread.Usage{Input: 1e6},
	}
	start := func(wireAPI, config string) *rig {
		r := newRig(t, "", nil)
		r.write("home/config.toml", r.model.Config(wireAPI)+config)
		return r
	}
	for _, c := range []struct{ wireAPI, mode, declared string }{
		{model.Responses, "'cached'", `"tools":[{"type":"web_search","external_web_access":false}]`},
		{model.Responses, "true", `"tools":[{"type":"web_search","external_web_access":true}]`},
		{model.Anthropic, "'live'", `"tools":[{"type":"web_search_20250305","name":"web_search","max_uses":5}]`},
	} {
		r := start(c.wireAPI, "web_search = "+c.mode)
		last := r.turn("what is new?", search, found, done())
		assert.Equal(t, "It is out.\n\nSources:\n- Notes https://docs.test/notes", last.LastResult())
		aside := r.awaitRequest(2)
		assert.Contains(t, string(aside.Body), c.declared)
		assert.Equal(t, []string{"go 1.26 notes"}, aside.Texts(model.User), "it gets nothing else of the thread")
		assert.Equal(t, "Search the web for go 1.26 notes", r.items(thread.ToolUse)[0].Tool.Title)
		assert.Greater(t, eventsOf[thread.TurnCompleted](r)[0].Usage.Input, int(1e6))

		assert.Contains(t, r.turn("again", search, scripted.Say("From memory."), done()).LastResult(), "answered without a search")
	}

	r := start(model.Responses, "web_search = 'live'\napproval_policy = 'untrusted'")
	asked := r.answerAll(thread.Decline)
	assert.Contains(t, r.turn("go", search, done()).LastResult(), "The user declined")
	assert.Equal(t, []string{"Let scripted search the web for this?"}, *asked)

	for wireAPI, why := range map[string]string{model.Chat: "has no search", model.Anthropic: `only web_search = "live"`} {
		r := start(wireAPI, "web_search = 'cached'")
		assert.NotContains(t, r.turn("go", done()).ToolNames(), "web_search")
		assert.Contains(t, fmt.Sprint(eventsOf[thread.Warning](r)), why)
	}
}

func TestASearchListsTwentySourcesAtMost(t *testing.T) {
	r := newRig(t, "web_search = 'live'", nil)
	for _, count := range []int{20, 21} {
		found := scripted.Say("It is out.")
		for i := range count {
			found.Sources = append(found.Sources, model.Source{URL: fmt.Sprint("https://docs.test/", i+1)})
		}
		result := r.turn("go", scripted.Use("web_search", args{"query": "news"}), found, done()).LastResult()
		assert.Equal(t, 20, strings.Count(result, "\n- "), "of %d", count)
		assert.Regexp(t, `/20$`, result)
	}
}

func TestATurnKeepsItsLastFourLongPages(t *testing.T) {
	for pages, requests := range map[int]int{4: 4, 5: 6} {
		r := newRig(t, unconfined, nil)
		w := serveWeb(r)
		var replies []scripted.Reply
		for i := range pages {
			replies = append(replies, fetch(fmt.Sprint("http://docs.test/long?", i)))
		}
		more := scripted.Use("web_fetch", args{"url": "http://docs.test/long?0", "offset": len(longPage) - len("cafés.\n")})
		assert.Equal(t, "[The text of http://docs.test/long?0]\ncafés.\n", r.turn("go", append(replies, more, done())...).LastResult())
		_, visits := w.seen()
		assert.Len(t, strings.Fields(visits), requests, "for %d pages", pages)
	}
}
