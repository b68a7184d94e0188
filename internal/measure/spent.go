package measure

import (
	"slices"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// modelWaits are the kinds of piece that Overhead leaves out.
var modelWaits = []PieceKey{"embeddings", "failed", "cancelled", "model", "queue", "first"}

// spentBy says what q was waiting for between two moments.
func spentBy(q *metrics.Request, calls []metrics.UpstreamCall, tied bool, from, to time.Duration) map[PieceKey]time.Duration {
	connected := q.Sent + q.Connect
	moments := []time.Duration{from, to, q.Due + q.CapWait, q.Sent, connected, q.First, connected + q.Server.Queue, connected + q.Server.Queue + q.Server.Prefill}
	var silence time.Duration
	for _, c := range calls {
		moments = append(moments, c.Start, c.Start+c.Queue, c.First, c.End-c.Lag, c.End)
		if c.Answer {
			silence = max(silence, c.Silence)
		}
	}
	slices.Sort(moments)
	moments = slices.Compact(moments)
	spent := map[PieceKey]time.Duration{}
	for i, at := range moments {
		if at < from || at >= to {
			continue
		}
		var key PieceKey
		switch since := at - connected; {
		case at < q.Due+q.CapWait:
			key = "cap"
		case at < q.Sent:
			key = "lag"
		case since < 0:
			key = "connect"
		case tied:
			key = inService(q, calls, at)
		case q.Events > 0 && at >= q.First:
			key = "stream"
		case since < q.Server.Queue:
			key = "server-queue"
		case since < q.Server.Queue+q.Server.Prefill:
			key = "prefill"
		default:
			key = "server"
		}
		spent[key] += moments[i+1] - at
	}
	// In one silence of the user's, the model accounts for no more than its own longest.
	if extra := spent["tokens"] - silence; from == q.SilenceAt && to == from+q.Silence && extra > 0 {
		spent["tokens"], spent["held"] = silence, spent["held"]+extra
	}
	return spent
}

// inService says what a service was waiting for at a moment. Of calls side by side, that is a model's, and then the last to end.
func inService(q *metrics.Request, calls []metrics.UpstreamCall, at time.Duration) PieceKey {
	var answer, open, ended *metrics.UpstreamCall
	var more bool
	isModel := func(c *metrics.UpstreamCall) bool { return c.Kind != metrics.CallOther }
	for i := range calls {
		switch c := &calls[i]; {
		case c.Start > at:
			more = more || c.Start < q.Done
		case c.Answer && at < min(c.Start+c.Queue, c.First):
			return "queue"
		case c.Answer && at < c.First:
			return "first"
		case c.Answer && (at < c.End || at < q.First):
			answer = c
		case at >= c.End:
			if ended == nil || c.End > ended.End {
				ended = c
			}
		case open == nil || isModel(c) && !isModel(open) || isModel(c) == isModel(open) && c.End > open.End:
			open = c
		}
	}
	switch begun := q.Events == 0 || at >= q.First; {
	case answer != nil && begun && at < answer.End-answer.Lag:
		return "tokens"
	case open != nil:
		return keyOf(open)
	case answer != nil:
		return "held"
	case ended == nil && more:
		return "before"
	case ended == nil:
		return "service"
	case !more:
		return "after"
	case ended.Failed:
		return "retry"
	}
	return "between"
}
