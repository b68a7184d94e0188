package gate

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A connection is an endpoint that is ready for one or more runs.
type connection struct {
	endpoint Endpoint
	clock    engine.Clock
	sender   client.Sender
	http     *client.HTTP // the sender, unless that is a Backend
	redact   func(string) string
	warnings []metrics.Warning
	// noModel, if set, is why a request that names no model cannot be sent. If listsNone, it is sent with a warning.
	noModel   error
	listsNone bool
}

// connect reaches a valid endpoint. Close the connection after use.
func connect(ctx context.Context, e Endpoint, clock engine.Clock) (*connection, error) {
	c := &connection{endpoint: e, clock: clock, redact: e.redactor().Safe}
	if e.Backend != nil {
		c.sender = client.Backend{Model: e.Model, Generate: e.Backend}
		return c, nil
	}
	u, _ := e.ParseURL()
	extra, _ := e.extraFields()
	foreign := e.ServedRuns == nil && !clock.Virtual
	cfg := client.Config{
		URL: u, API: stream.APIs[e.API], Model: e.Model, Key: e.APIKey, AzureVersion: e.AzureAPIVersion,
		Header: e.Header, Extra: extra, LimitField: e.LimitField, NoStream: e.NoStream, CacheControl: e.CacheControl, HTTP: e.Client,
		Redial: foreign, // a handler of the test's own that panics must show
	}
	if r := e.Route; r != nil {
		cfg.API, cfg.EncodeRoute = stream.NewRoute(r.Decode, r.EndsAtEOF), r.Encode
		cfg.Route, _ = url.Parse(r.Path)
	}
	c.http = client.NewHTTP(cfg)
	c.sender = c.http
	if foreign && e.Route == nil && e.AzureAPIVersion == "" { // Azure lists models, not deployments
		if err := c.waitUntilReady(ctx); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

// WithSender checks and reaches an endpoint, for a caller that makes its own requests. redact removes the endpoint's secrets.
func WithSender(ctx context.Context, e Endpoint, clock engine.Clock, use func(sender client.Sender, redact func(string) string)) error {
	if err := e.validate(); err != nil {
		return err
	}
	c, err := connect(ctx, e, clock)
	if err == nil {
		defer c.close()
		use(c.sender, c.redact)
	}
	return err
}

func (c *connection) close() {
	if c.http != nil {
		c.http.Close()
	}
}

func (c *connection) warn(kind metrics.WarningKind, format string, args ...any) {
	c.warnings = append(c.warnings, measure.Warningf(kind, format, args...))
}

const defaultReadyTimeout = 2 * time.Minute

// waitUntilReady waits for a server that is still loading, and then chooses the model.
func (c *connection) waitUntilReady(ctx context.Context) error {
	limit := cmp.Or(c.endpoint.ReadyTimeout, defaultReadyTimeout)
	began, waited := time.Now(), false
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		switch status := c.http.Probe(ctx); {
		case status.Refused:
			return nil
		case status.Loading == "":
			if waited {
				c.warn(metrics.WarningColdServer, "the server was loading for %s before the run, and may be cold: see Scenario.Warmup", text.Duration(time.Since(began)))
			}
			c.chooseModel(status.Models, status.MoreModels)
			return nil
		case time.Since(began) >= limit:
			return fmt.Errorf("the server is still loading after %v (%s): raise Endpoint.ReadyTimeout (PERFTEST_READY_TIMEOUT)",
				limit, text.Cut(c.redact(status.Loading), engine.MaxMessage))
		}
		select {
		case <-time.After(pause):
			waited = true
		case <-ctx.Done():
			return fmt.Errorf("the server is still loading: %w", context.Cause(ctx))
		}
	}
}

func (c *connection) chooseModel(listed []string, more bool) {
	model, choices := c.endpoint.Model, text.Cut(c.redact(strings.Join(listed, ", ")), 2000)
	switch {
	case model == "" && len(listed) == 0:
		c.listsNone = true
	case model == "" && len(listed) == 1 && !more:
		c.endpoint.Model = listed[0]
		c.http.SetModel(listed[0])
	case model == "" && more:
		c.noModel = fmt.Errorf("the server has over %s: set Endpoint.Model or PERFTEST_MODEL to one such as %s", text.Count(len(listed), "model"), choices)
	case model == "":
		c.noModel = fmt.Errorf("the server has %d models: set Endpoint.Model or PERFTEST_MODEL to one of %s", len(listed), choices)
	case len(listed) > 0 && !more && !slices.ContainsFunc(listed, func(name string) bool { return namesModel(name, model) }):
		c.warn(metrics.WarningModel, "model %q is not among those that the server lists: %s", c.redact(model), choices)
	}
}

// withModels makes a workload refuse a request that names no model, on a server that needs one.
func (c *connection) withModels(workload func(engine.Draw) (engine.Request, error)) func(engine.Draw) (engine.Request, error) {
	return func(d engine.Draw) (engine.Request, error) {
		r, err := workload(d)
		if err == nil && cmp.Or(r.Model, r.Chat.Model) == "" {
			err = c.noModel
		}
		return r, err
	}
}

// aliasSuffix matches what a server's list may add to a name that it accepts: Ollama's default tag, or Anthropic's date.
var aliasSuffix = regexp.MustCompile(`^(:latest|-\d{8})?$`)

func namesModel(listed, model string) bool {
	suffix, ok := strings.CutPrefix(stream.BareModel(listed), stream.BareModel(model))
	return ok && aliasSuffix.MatchString(suffix)
}

// nextSalt differs between seeds, and between runs on one server. It is repeatable where the test made the server.
func (c *connection) nextSalt(seed uint64) uint64 {
	switch e := &c.endpoint; {
	case e.ServedRuns != nil && !e.live():
		return bits.RotateLeft64(seed, 32) + e.ServedRuns.Add(1) - 1
	case c.clock.Virtual:
		return seed
	default:
		return rand.Uint64()
	}
}
