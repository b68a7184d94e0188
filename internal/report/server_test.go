package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/chart"
	"github.com/streamslo/streamslo/internal/servermetrics"
)

func TestALongRunsChartsKeepThePeakAndShowTheGap(t *testing.T) {
	r, h := passing(), servermetrics.NewHistory(nil, nil)
	const end = time.Hour
	r.Requests[9].Done = end
	for at := time.Second; at <= end; at += time.Second {
		var page []byte
		if at < 10*time.Minute || at > 15*time.Minute {
			page = fmt.Appendf(nil, "vllm:num_requests_waiting %d\n", 1+map[time.Duration]int{2000 * time.Second: 76}[at])
		}
		h.Add(at, page)
	}
	r.ServerState = h.End(end, nil)

	charts := courseCharts(r)
	waiting := charts[len(charts)-1]
	require.Equal(t, "Requests waiting", waiting.Title)
	assert.Equal(t, charts[0].X.Max, waiting.X.Max)
	count := func(is func(chart.Point) bool) (n int) {
		for _, p := range waiting.Series[0].Points {
			if is(p) {
				n++
			}
		}
		return n
	}
	assert.LessOrEqual(t, len(waiting.Series[0].Points), 4*spells)
	assert.Equal(t, 2, count(func(p chart.Point) bool { return p.Y == 77 }))
	assert.Zero(t, count(func(p chart.Point) bool { return p.Y == 0 }), "what was not read is not drawn at zero")

	table := serverTable(r).Text("")
	assert.Regexp(t, `Requests waiting +n/a +>= 77 +some samples could not be read`, table)
	assert.Regexp(t, `Preemptions +n/a +the server does not report it`, table)
}
