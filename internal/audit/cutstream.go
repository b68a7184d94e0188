package audit

import (
	"fmt"
	"testing"

	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// breaks are the ways in which a stream ends badly.
var breaks = []struct {
	kind mockserver.FaultKind
	what string
}{
	{mockserver.Cut, "ended with no finish"}, {mockserver.Reset, "was reset"}, {mockserver.StreamError, "reported an error"},
}

func (a *auditor) cutStream(t testing.TB) (finding, error) {
	type point struct {
		target func(*call) bool
		after  int
	}
	points := []point{{a.answer.covers, a.midway()}, {a.answer.covers, 0}}
	for _, part := range a.otherParts() {
		points = append(points, point{part.matches, part.text.midway()})
	}
	for _, p := range points {
		for _, b := range breaks {
			var v, again *exchange
			if err := a.try(t, func(tr *trial) {
				v = tr.ask(user{linger: afterwards, plan: injecting(p.target, tr.withFault(mockserver.Fault{Kind: b.kind, AfterTokens: p.after}))})
				again = tr.ask(user{})
			}); err != nil {
				return finding{}, err
			}
			broke := fmt.Sprintf("the model's stream %s after %s", b.what, text.Count(p.after, "token"))
			switch {
			case len(v.injected()) == 0:
				return unreached(v), nil
			case v.succeeded():
				return failed(v, "%s, and the user got that part as a whole answer", broke), nil
			case v.gaveUp && len(v.injected()) == 1:
				return failed(v, "%s, and the user was left waiting", broke), nil
			case v.gaveUp:
				return undecided(v, "the service kept retrying, so the user never saw how the reply ended"), nil
			case v.failure.Kind == metrics.FailureEmpty:
				return failed(v, "%s, and the user got a success with no text in it", broke), nil
			case again.succeeded() && len(again.calls) < len(a.healthy.calls) && again.text.words() <= v.text.words():
				return failed(again, "%s, and the next user to ask the same got that part from a cache, as a whole answer", broke), nil
			}
		}
	}
	return passed("a cut, a reset and an error each reached the user as a failure"), nil
}
