package audit

import (
	"bytes"
	"cmp"
	"hash/crc32"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/streamslo/streamslo/internal/record"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/mockserver"
)

// The healthy model.
const (
	modelTTFT   = 200 * time.Millisecond
	modelTPOT   = 50 * time.Millisecond
	modelTokens = 60
)

// A place finds the same call again in another trial: it is the index-th of its kind for one user's request.
type place struct {
	kind
	index int
}

type kind struct {
	api    *stream.API
	stream bool
}

// covers reports whether c is the call at p, or a later one of its kind, as a retry is.
func (p place) covers(c *call) bool { return c.kind == p.kind && c.index >= p.index }

// A call is one request that the service made to the model. Its times are since the trial began.
type call struct {
	place
	model          string
	body           uint32 // its checksum
	arrived, ended time.Duration
	open           bool
	// injected says that it did not get the healthy model.
	injected bool
	status   int
	// finished says that its reply was whole, and cancelled that the service left before that.
	finished, cancelled bool
	text                transcript
}

// matches reports whether other is c in another trial, or a hedge or retry of it.
func (c *call) matches(other *call) bool { return other.place == c.place || other.body == c.body }

// An injection is what happens to a call. The zero injection is the healthy model.
type injection struct {
	mock *mockserver.Server
	// rewrite, if set, changes each write of the reply. split sends it a few bytes at a time.
	rewrite func(n int, b []byte) []byte
	split   bool
}

// A model is the handler that the service calls. It answers each call as the trial plans, and notes what came of it.
type model struct {
	config  mockserver.Config
	healthy *mockserver.Server
	epoch   time.Time
	// expected are the calls of the healthy request. Those with an idle body are answered well, and not noted.
	expected []call
	idle     map[uint32]bool

	mu sync.Mutex
	// plan, if set, is asked as each call arrives.
	plan  func(*call) injection
	calls []*call
	taken map[place]bool
}

func newModel(script func(mockserver.Request) mockserver.Reply) *model {
	c := mockserver.Config{TTFT: modelTTFT, TPOT: modelTPOT, ReplyTokens: modelTokens, Script: script, LogSize: 1}
	return &model{config: c, healthy: mockserver.New(c), epoch: time.Now(), taken: map[place]bool{}}
}

// with returns the injection by a model that is like the healthy one, but for a change.
func (m *model) with(change func(*mockserver.Config)) injection {
	c := m.config
	change(&c)
	return injection{mock: mockserver.New(c)}
}

func (m *model) withFault(f mockserver.Fault) injection {
	return m.with(func(c *mockserver.Config) { c.Faults = []mockserver.Fault{f} })
}

// refusing answers with a status. That takes some time, or a service that retries at once would hold the clock.
func (m *model) refusing(status int, retryAfter time.Duration) injection {
	return m.with(func(c *mockserver.Config) {
		c.Faults, c.RetryAfter = []mockserver.Fault{{Kind: mockserver.Status, Status: status, Duration: 10 * time.Millisecond}}, retryAfter
	})
}

func (m *model) now() time.Duration { return time.Since(m.epoch) }

// begin starts a new request of a user, with this plan. It returns how many calls came before.
func (m *model) begin(plan func(*call) injection) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plan, m.taken = plan, map[place]bool{}
	return len(m.calls)
}

// since returns a copy of the calls from the n-th on.
func (m *model) since(n int) (calls []call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.calls[n:] {
		calls = append(calls, *c)
	}
	return calls
}

func (m *model) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// placeOf knows a call by its body where it can, as calls of the same instant come in any order.
func (m *model) placeOf(c *call) place {
	for _, e := range m.expected {
		if e.kind == c.kind && e.body == c.body && !m.taken[e.place] {
			return e.place
		}
	}
	p := place{kind: c.kind}
	for m.taken[p] {
		p.index++
	}
	return p
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api := stream.APIAt(r.URL.EscapedPath())
	if api == nil || r.Method != http.MethodPost {
		m.healthy.ServeHTTP(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // the mock refuses what is broken
	r.Body = io.NopCloser(bytes.NewReader(body))
	asked := api.Relay(r.URL.EscapedPath(), body, nil, nil)
	c := &call{place: place{kind: kind{api, asked.Stream}}, model: asked.Model, body: crc32.ChecksumIEEE(body), arrived: m.now(), open: true}
	if m.idle[c.body] {
		m.healthy.ServeHTTP(w, r)
		return
	}
	tap := &tap{ResponseWriter: w, model: m, call: c, limit: asked.Limit}
	m.update(func() {
		c.place = m.placeOf(c)
		m.taken[c.place] = true
		m.calls = append(m.calls, c)
		if m.plan != nil {
			tap.injection = m.plan(c)
		}
		c.injected = tap.mock != nil || tap.rewrite != nil
	})
	defer func() { // also when the mock aborts the connection
		finished := tap.close()
		m.update(func() {
			c.open, c.ended, c.finished, c.cancelled = false, m.now(), finished, !finished && r.Context().Err() != nil
		})
	}()
	cmp.Or(tap.mock, m.healthy).ServeHTTP(tap, r)
}

// A tap reads a reply on its way to the service.
type tap struct {
	http.ResponseWriter
	injection
	model   *model
	call    *call
	limit   int
	parser  stream.Parser
	reading bool
	writes  int
}

func (t *tap) Unwrap() http.ResponseWriter { return t.ResponseWriter }

func (t *tap) WriteHeader(status int) {
	t.model.update(func() { t.call.status = status })
	t.reading = status == http.StatusOK
	if t.reading {
		t.parser.Reset(t.call.api, t.Header().Get("Content-Type"), stream.ReadOptions{Limit: t.limit, OnText: t.note})
	}
	t.ResponseWriter.WriteHeader(status)
}

// note takes a token to be ready when it was due. A service that reads slowly holds up the writes, but not the model.
func (t *tap) note(_ record.Channel, text []byte) {
	t.model.update(func() {
		at, heard := t.model.now(), &t.call.text
		if n := len(heard.marks); n > 0 && !t.call.injected {
			at = min(at, heard.marks[0].at+time.Duration(t.parser.Events())*modelTPOT)
		}
		heard.add(text, at)
	})
}

func (t *tap) Write(b []byte) (int, error) {
	n := len(b)
	t.writes++
	if t.rewrite != nil {
		b = t.rewrite(t.writes, b)
	}
	if t.reading {
		t.parser.Feed(b, 0)
	}
	for size := 1; t.split && len(b) > size && len(b) < 1<<10; size = size%7 + 1 {
		if _, err := t.ResponseWriter.Write(b[:size]); err != nil {
			return 0, err
		}
		b = b[size:]
		_ = http.NewResponseController(t.ResponseWriter).Flush() // the next write fails too
	}
	_, err := t.ResponseWriter.Write(b)
	return n, err
}

// close reports whether the reply was whole.
func (t *tap) close() bool { return t.reading && t.parser.Close(nil).Err == nil }
