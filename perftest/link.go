package perftest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/servermetrics"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
)

// A link is an endpoint that is ready for one or more runs.
type link struct {
	Endpoint
	client   *client.Client // nil for a Backend
	virtual  bool
	safe     func(string) string
	warnings []string
}

// ready reports, without sending anything, why e cannot be run here.
func (e Endpoint) ready() error {
	if err := e.validate(); err != nil {
		return err
	}
	if bubble.Inside() && e.Backend == nil {
		if u, _ := e.parseURL(); u.Port() != "0" || e.Client == nil {
			return errors.New("a real socket takes no time inside a synctest bubble: use an endpoint that Serve made there, or leave the bubble")
		}
	}
	if e.live() && cacheable() {
		return errors.New("go test would cache this live run, and later report ok without reaching the server: add -count=1")
	}
	return nil
}

// cacheable reports whether go test may cache this run. The flag is internal, so a test pins it.
func cacheable() bool {
	f := flag.Lookup("test.testlogfile")
	return f != nil && f.Value.String() != ""
}

// connect opens a link to an endpoint that is ready. Close it after use.
func connect(ctx context.Context, e Endpoint) (*link, error) {
	l := &link{Endpoint: e, virtual: bubble.Inside(), safe: e.redactor().Safe}
	if e.Backend != nil {
		return l, nil
	}
	u, _ := e.parseURL()
	extra, _ := e.extraFields()
	l.client = client.New(client.Config{
		URL: u, API: stream.API(e.API), Model: e.Model, Key: e.APIKey, AzureVersion: e.AzureAPIVersion,
		Header: e.Header, Extra: extra, LimitField: e.LimitField, NoStream: e.NoStream, HTTP: e.Client,
		Redial: e.runs == nil && !l.virtual, // a handler of the test's own that panics must show
	})
	if e.runs == nil && !l.virtual && e.AzureAPIVersion == "" { // Azure lists models, not deployments
		if err := l.greet(ctx); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

func (l *link) close() {
	if l.client != nil {
		l.client.Close()
	}
}

const defaultReadyTimeout = 2 * time.Minute

// greet waits for a server that is still loading, and settles the model.
func (l *link) greet(ctx context.Context) error {
	limit := cmp.Or(l.ReadyTimeout, defaultReadyTimeout)
	began, waited := time.Now(), false
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		g := l.client.Greet(ctx)
		switch message := text.Cut(l.safe(g.Loading), maxMessage); {
		case g.Refused:
			return nil
		case g.Loading == "":
			if waited {
				l.warnings = append(l.warnings, "the server was loading for "+text.Duration(time.Since(began))+" before the run, and may be cold: see Scenario.Warmup")
			}
			return l.chooseModel(g.Models)
		case time.Since(began) >= limit:
			return fmt.Errorf("the server is still loading after %v (%s): raise Endpoint.ReadyTimeout or PERFTEST_READY_TIMEOUT", limit, message)
		}
		select {
		case <-time.After(pause):
			waited = true
		case <-ctx.Done():
			return fmt.Errorf("the server is still loading: %w", context.Cause(ctx))
		}
	}
}

func (l *link) chooseModel(listed []string) error {
	choices := text.Cut(l.safe(strings.Join(listed, ", ")), 2000)
	switch {
	case l.Model == "" && len(listed) == 0:
		l.warnings = append(l.warnings, "no model is set and the server lists none, so requests name none: set Endpoint.Model or PERFTEST_MODEL")
	case l.Model == "" && len(listed) == 1:
		l.Model = listed[0]
		l.client.SetModel(l.Model)
	case l.Model == "":
		return fmt.Errorf("the server has %d models: set Endpoint.Model or PERFTEST_MODEL to one of %s", len(listed), choices)
	case len(listed) > 0 && !slices.Contains(listed, l.Model) && !slices.Contains(listed, l.Model+":latest"):
		l.warnings = append(l.warnings, fmt.Sprintf("model %q is not among those that the server lists: %s", l.safe(l.Model), choices))
	}
	return nil
}

// salt differs between seeds, and between runs on one server. It is repeatable where the test made the server.
func (l *link) salt(seed uint64) uint64 {
	switch {
	case l.runs != nil && !l.live():
		return bits.RotateLeft64(seed, 32) + l.runs.Add(1) - 1
	case l.virtual:
		return seed
	default:
		return rand.Uint64()
	}
}

// watchServer reads the server's metrics, if asked to. The function that it
// returns reads them again, and adds the change, or a warning, to a Result.
func (l *link) watchServer(ctx context.Context) func(*Result) {
	if l.MetricsURL == "" {
		return func(*Result) {}
	}
	read := func() (snapshot servermetrics.Snapshot, err error) {
		u, _ := l.parseURL()
		if u, err = u.Parse(l.MetricsURL); err != nil {
			return snapshot, errors.New("it is not a URL")
		}
		body, err := l.client.Get(ctx, u.String())
		if err != nil {
			return snapshot, err
		}
		return servermetrics.Parse(body)
	}
	before, err := read()
	return func(r *Result) {
		var after servermetrics.Snapshot
		if err == nil {
			after, err = read()
		}
		if err == nil {
			answered := 0
			for i := range r.Requests {
				if q := &r.Requests[i]; q.Failure == nil || q.Events > 0 {
					answered++
				}
			}
			r.Server, err = servermetrics.Change(before, after, answered)
		}
		if err != nil {
			r.Warnings = append(r.Warnings, "no server metrics from Endpoint.MetricsURL: "+text.Cut(l.safe(err.Error()), maxMessage))
		}
	}
}
