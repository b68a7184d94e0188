package perftest

import (
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A tally counts the requests of some sort, and keeps the earliest as an example.
type tally struct {
	n     int
	first metrics.Request
}

func (t *tally) addIf(cond bool, q *metrics.Request) {
	if !cond {
		return
	}
	if t.n++; t.n == 1 || q.ID < t.first.ID {
		t.first = *q
	}
}

// notes gathers what may make a run's figures misleading.
type notes struct {
	longOutput, shortOutput, longInput, shortInput tally
	estimated, resent, capped, warmup, stayed      tally
}

// add notes a measured request. sized says that the workload meant it to have its sizes,
// and stayed that its user was to cancel it and did not.
func (n *notes) add(q *metrics.Request, sized, stayed bool) {
	n.resent.addIf(q.Resent, q)
	n.capped.addIf(q.CapWait > 0, q)
	if q.Failure != nil || q.Cancelled {
		return
	}
	n.stayed.addIf(stayed, q)
	n.estimated.addIf(q.OutputEstimated || q.InputEstimated, q)
	n.longOutput.addIf(q.AskedOutput > 0 && q.OutputTokens > q.AskedOutput+1, q) // some servers count an end-of-text token
	n.shortOutput.addIf(sized && !q.OutputEstimated && q.OutputTokens < q.AskedOutput/2, q)
	n.longInput.addIf(sized && !q.InputEstimated && q.InputTokens > q.AskedInput*3/2+templateTokens, q)
	n.shortInput.addIf(!q.InputEstimated && q.InputTokens < q.AskedInput*4/5, q)
}

func (n *notes) warmupFailed(q *metrics.Request) { n.warmup.addIf(true, q) }

func (rn *runner) warnings(r *Result) []string {
	all := slices.Clone(rn.link.warnings)
	warn := func(cond bool, format string, args ...any) {
		if cond {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	n, total, shape := &rn.notes, len(r.Requests), rn.scenario.Load.shape
	output := func(t tally, how, remedy string) {
		warn(t.n > 0, "%d of %d replies were %s (one had %d tokens of %d): %s", t.n, total, how, t.first.OutputTokens, t.first.AskedOutput, remedy)
	}
	input := func(t tally, how, remedy string) {
		warn(t.n > 0, "the server counted far %s input tokens than were asked for in %d of %d requests (one had %d for %d): %s",
			how, t.n, total, t.first.InputTokens, t.first.AskedInput, remedy)
	}
	output(n.longOutput, "longer than their limit", "the server may ignore that field; see Endpoint.LimitField")
	output(n.shortOutput, "under half the length asked for", `where the server has it, set "ignore_eos" in Endpoint.Body`)
	input(n.longInput, "more", "its tokenizer splits these words, or it adds to the prompt")
	input(n.shortInput, "fewer", "it may be cutting prompts to its context size")

	warn(n.estimated.n > 0, "%d of %d replies lacked a token count, so figures that need one are estimated (~)", n.estimated.n, total)
	perEvent := measure.TokensPerEvent(r)
	warn(perEvent > 1.25, "events bundle tokens (%s to an event), so ITL is longer than TPOT", text.Number(perEvent, 2))
	switched := rn.client != nil && rn.client.SwitchedLimit()
	warn(switched, `the server refused max_tokens, so max_completion_tokens was sent: set Endpoint.LimitField to spare the first requests a round trip`)
	warn(n.resent.n > 0 && !switched, "%d of %d requests were sent again because the server had closed their connection, "+
		"and connections were then used once: latency includes the redial, and a handshake for every later request", n.resent.n, total)
	warn(n.capped.n > 0 && shape.Cap == 0, "%d of %d requests waited because %d were in flight: the server is not keeping up; see Load.MaxInFlight", n.capped.n, total, load.DefaultCap)
	warn(n.warmup.n > 0, "%s failed, the first with %v", text.Count(n.warmup.n, "warm-up request"), n.warmup.first.Failure)
	warn(r.Scenario.Users > r.Scenario.Requests && r.Scenario.Requests > 0,
		"only %d of the %d users had a request to send: raise Scenario.Requests", r.Scenario.Requests, r.Scenario.Users)
	warn(n.stayed.n > 0, "%d of %d requests ended before their user could cancel, so fewer were cancelled than Scenario.CancelShare asks", n.stayed.n, total)
	if p := rn.Price; p.PerHour == 0 && p != (Price{}) {
		warn(p.InputPerMtok == 0, "Price.InputPerMtok is not set, so input counts as free in costs and budgets")
		warn(p.OutputPerMtok == 0, "Price.OutputPerMtok is not set, so output counts as free in costs and budgets")
	}
	warn(rn.decider != nil && shape.Random() && !rn.decided,
		"a random load can only fail early, as a quiet start can hide an overload: to pass early, use Users or Rate")
	health := measure.HealthOf(r)
	warn(health.Short(), "%v", health)
	return all
}

// digest tells workloads apart by what their first requests asked for. It skips
// later turns, whose size depends on the answers, and is blind to the salt.
func digest(r *Result) string {
	h := fnv.New32a()
	for i := range min(len(r.Requests), 16) {
		if q := &r.Requests[i]; q.ID == i && q.Turn == 0 {
			fmt.Fprintln(h, q.Part, q.AskedInput, q.AskedOutput)
		}
	}
	return fmt.Sprintf("%08x", h.Sum32())
}
