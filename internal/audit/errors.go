package audit

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// This file has the checks of what a service does when the model fails.

// retriable are the statuses after which a call may succeed if it is sent again.
var retriable = []int{http.StatusInternalServerError, http.StatusServiceUnavailable, http.StatusTooManyRequests}

// An outage is one way in which the model fails a call.
type outage struct {
	what  string
	treat func(*trial) injection
}

// outages are the retriable statuses, and the breaks of a stream after this many tokens.
func outages(afterTokens int) (all []outage) {
	for _, status := range retriable {
		all = append(all, outage{fmt.Sprint("a model that answers ", status), func(tr *trial) injection { return tr.refusing(status, 0) }})
	}
	for _, b := range breaks {
		fault := mockserver.Fault{Kind: b.kind, AfterTokens: afterTokens}
		all = append(all, outage{"a model whose every stream " + b.what, func(tr *trial) injection { return tr.withFault(fault) }})
	}
	return all
}

// refuse makes one request while the model answers the target's calls with a status.
func (a *auditor) refuse(t testing.TB, target func(*call) bool, status int, retryAfter time.Duration) (*exchange, error) {
	return a.ask(t, func(tr *trial) user {
		return user{linger: afterwards + retryAfter, plan: injecting(target, tr.refusing(status, retryAfter))}
	})
}

// retried lists the refused calls that repeat an earlier one, each beside that. A call to another model is a fallback, and not a retry.
func (a *auditor) retried(v *exchange) (pairs [][2]call) {
	refused := v.injected()
	for i, c := range refused {
		planned := slices.ContainsFunc(a.healthy.calls, func(h call) bool { return h.place == c.place })
		for _, earlier := range slices.Backward(refused[:i]) {
			if earlier.kind == c.kind && earlier.model == c.model && earlier.ended <= c.arrived && (!planned || earlier.body == c.body) {
				pairs = append(pairs, [2]call{earlier, c})
				break
			}
		}
	}
	return pairs
}

func (a *auditor) upstreamError(t testing.TB) (finding, error) {
	for _, target := range a.targets() {
		for _, status := range append(slices.Clone(retriable), http.StatusBadRequest) {
			v, err := a.refuse(t, target, status, time.Second)
			switch {
			case err != nil:
				return finding{}, err
			case len(v.injected()) == 0:
				return unreached(v), nil
			case v.succeeded():
				return failed(v, "the model answered %d, and the user got a success", status), nil
			case v.gaveUp:
				return failed(v, "the model answered %d, and the user was still waiting after %s", status, duration(v.took())), nil
			case status == http.StatusBadRequest && len(a.retried(v)) > 0:
				return failed(v, "a 400, which cannot succeed when sent again, was retried %s while the user waited", text.Count(len(a.retried(v)), "time")), nil
			case v.failure.Kind == metrics.FailureEmpty:
				return failed(v, "the model answered %d, and the user got a success with no text in it", status), nil
			}
		}
	}
	return passed("a 500, a 503, a 429 and a 400 each reached the user as a failure"), nil
}

func (a *auditor) retries(t testing.TB) (finding, error) {
	healthy, most := len(a.healthy.calls), 0
	for _, target := range a.targets() {
		for _, o := range outages(0) {
			v, err := a.ask(t, func(tr *trial) user { return user{linger: afterwards, plan: injecting(target, o.treat(tr))} })
			switch {
			case err != nil:
				return finding{}, err
			case len(v.injected()) == 0:
				return unreached(v), nil
			case float64(len(v.calls)) > a.CallFactor*float64(healthy):
				return failed(v, "%s got %d calls for one request, where a healthy one gets %d: that load keeps it down", o.what, len(v.calls), healthy), nil
			}
			most = max(most, len(v.calls))
		}
	}
	for _, b := range breaks {
		v, err := a.ask(t, func(tr *trial) user {
			once := func(c *call) bool { return c.place == a.answer.place }
			return user{plan: injecting(once, tr.withFault(mockserver.Fault{Kind: b.kind, AfterTokens: a.midway()}))}
		})
		if err != nil {
			return finding{}, err
		} else if len(v.injected()) == 0 {
			return unreached(v), nil
		}
		// If the service rewrites the text, a repeat shows only in its length.
		broken := v.injected()[0]
		retried := slices.ContainsFunc(v.calls, func(c call) bool { return c.index > broken.index && c.body == broken.body && c.finished })
		if broken.text.repeats(&v.text) > max(1, a.answer.text.repeats(&a.healthy.text)) ||
			retried && broken.stream && v.succeeded() && len(v.text.marks) >= len(a.healthy.text.marks)+a.midway() {
			return failed(v, "the model's stream %s, and the retry gave the user the start of the answer a second time", b.what), nil
		}
	}
	return passed("a model that is down got %s where a healthy one gets %d, and no text was repeated", text.Count(most, "call"), healthy), nil
}

func (a *auditor) retryAfter(t testing.TB) (finding, error) {
	retries := 0
	// A service may heed a short wait and give up on a long one, or have a backoff that covers only the short one.
	for _, wait := range []time.Duration{7 * time.Second, time.Second} {
		for _, target := range a.targets() {
			v, err := a.refuse(t, target, http.StatusTooManyRequests, wait)
			if err != nil {
				return finding{}, err
			} else if len(v.injected()) == 0 {
				return unreached(v), nil
			}
			for _, pair := range a.retried(v) {
				retries++
				if pair[1].arrived-pair[0].ended < wait-time.Millisecond {
					return failed(v, "the model answered 429 and asked for a wait of %s, and the service retried sooner, which keeps it over its limit", duration(wait)), nil
				}
			}
		}
	}
	if retries == 0 {
		return passed("a 429 was not retried"), nil
	}
	return passed("every retry of a 429 waited as long as the model asked"), nil
}

func (a *auditor) hang(t testing.TB) (finding, error) {
	if a.Hang == 0 {
		return finding{skipped: true, text: "no limit is set: add fixtures.AuditHangLimit(d)"}, nil
	}
	for _, target := range a.targets() {
		for _, early := range []bool{false, true} {
			v, err := a.ask(t, func(tr *trial) user {
				return user{patience: a.Hang + time.Millisecond, plan: injecting(target, tr.with(func(c *mockserver.Config) {
					c.Faults, c.EarlyHeaders = []mockserver.Fault{{Kind: mockserver.Hang}}, early
				}))}
			})
			switch {
			case err != nil:
				return finding{}, err
			case len(v.injected()) == 0 && v.gaveUp:
				return undecided(v, "the limit of %s passed before the service called a healthy model: raise it", duration(a.Hang)), nil
			case len(v.injected()) == 0:
				return unreached(v), nil
			case v.gaveUp && early:
				return failed(v, "a model that sent its headers and then nothing held the user for over %s", duration(a.Hang)), nil
			case v.gaveUp:
				return failed(v, "a silent model held the user for over %s", duration(a.Hang)), nil
			case v.succeeded():
				return failed(v, "the model never answered, and the user got a success"), nil
			case v.failure != nil && v.failure.Kind == metrics.FailureEmpty:
				return failed(v, "the model never answered, and the user got a success with no text in it"), nil
			}
		}
	}
	return passed("a silent model held the user for %s or less", duration(a.Hang)), nil
}
