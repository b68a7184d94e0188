package measure

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestOnTheRealClockOnlyAShortReplyComesInOnePieceByAccident(t *testing.T) {
	const gap, wait = 10 * time.Millisecond, 5 * time.Second
	for tokens, want := range map[int]time.Duration{11: gap, 101: wait / 100} {
		streamed := metrics.Request{
			First: wait - time.Duration(tokens-1)*gap, Done: wait, Events: tokens, OutputTokens: tokens,
			FirstEvents: 1, FirstBytes: 4, TextBytes: int32(4 * tokens),
		}
		whole := streamed
		whole.First, whole.FirstEvents, whole.FirstBytes = wait, int32(tokens), whole.TextBytes
		r, s := &metrics.Result{Requests: []metrics.Request{whole, streamed, streamed}}, Speed.Stat(Min)

		v, err := s.Of(r)
		require.NoError(t, err)
		assert.NoError(t, v.Partial)
		b := BufferingOf(r, s)
		assert.True(t, b.Affects(s))
		tpot, _ := b.SeenPace(s).Requests[0].TPOT()
		assert.Equal(t, want, tpot)
	}
}
