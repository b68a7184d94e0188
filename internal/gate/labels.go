package gate

import (
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Redact returns s without the endpoint's secrets, and safe for a terminal.
func (e *Endpoint) Redact(s string) string { return e.redactor().Safe(s) }

// noteEndpoints lets describe hide the targets' secrets, even in the result of a call that is then refused.
func (g *Gate) noteEndpoints(targets ...Target) {
	for _, t := range targets {
		if t.Endpoint != nil {
			g.endpoints = append(g.endpoints, t.Endpoint)
		}
	}
}

// describe is s.Describe without the secrets of the call's endpoints: a server's flags may well include its key.
func (g *Gate) describe(s engine.Scenario, more ...*Endpoint) metrics.Scenario {
	d := s.Describe()
	if len(d.Labels) == 0 {
		return d
	}
	for _, e := range append(append(more, &g.Env.Endpoint), g.endpoints...) {
		safe := map[string]string{}
		for key, value := range d.Labels {
			safe[e.Redact(key)] = e.Redact(value)
		}
		d.Labels = safe
	}
	return d
}
