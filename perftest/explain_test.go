package perftest_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// withSearch is a service that asks another server before its model.
func withSearch(took time.Duration, c mockserver.Config) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint {
		search := perftest.Serve(t, onPost(func(http.ResponseWriter, *http.Request) { time.Sleep(took) }))
		return bare(c, func(u *turn) {
			post(u.ctx, search, "/search/"+url.PathEscape(u.prompt)+"?q="+url.QueryEscape(u.prompt), "")
			u.relay()
		})(t)
	}
}

func TestAFailureSaysWhereTheTimeWent(t *testing.T) {
	queue := steady
	queue.Slots = 5
	ttft, stall := a.TTFT().P(90).AtMost(120*ms), a.Stall().Max().AtMost(100*ms)
	sleeping := func(at int, d time.Duration) perftest.Simulated {
		return bare(steady, func(u *turn) {
			u.edited(func(i int, token string) string {
				if i == at || at < 0 {
					time.Sleep(d)
				}
				return token
			})
		})
	}
	for want, c := range map[string]struct {
		target perftest.Simulated
		slo    perftest.SLO
	}{
		`The model's queue +1.09s +92%`: {bare(queue, (*turn).relay), ttft},
		`Before the first call +1.09s +92%`: {func(t testing.TB) perftest.Endpoint {
			slots := make(chan bool, 5)
			return bare(steady, func(u *turn) { slots <- true; u.relay(); <-slots })(t)
		}, ttft},
		`Calls to /search/\* +400ms +80%`: {withSearch(400*ms, steady), ttft},
		`Waiting to retry +300ms +74%\n +The model's first token +100ms +25%\n +Failed calls +5ms +1%`: {
			bare(withFaults(steady, mockserver.Fault{Kind: mockserver.Status, Duration: 5 * ms, Requests: []int{0, 1, 2, 3, 4}}), func(u *turn) {
				for !u.ask(u.pass) {
					time.Sleep(300 * ms)
				}
			}), ttft},
		`Held by the service +200ms +67%`:       {sleeping(0, 200*ms), ttft},
		`Held by the service +200ms +100%`:      {sleeping(0, 200*ms), a.Overhead().Max().AtMost(ms)},
		`Held by the service +500ms +98%`:       {sleeping(9, 500*ms), stall},
		`Held by the service +1.9[0-9]*s +6\d%`: {sleeping(-1, 30*ms), a.E2E().Max().AtMost(2 * time.Second)},
		`The model's later tokens +500ms +100%`: {bare(withFaults(steady, mockserver.Fault{Kind: mockserver.Stall, AfterTokens: 9, Duration: 500 * ms}), (*turn).relay), stall},
	} {
		_, seen := try(t, c.target, forty, c.slo)
		assert.Regexp(t, `where the time went.*:\n +`+want, seen.String())
	}

	_, seen := try(t, withSearch(400*ms, steady), forty, ttft)
	assert.Contains(t, seen.String(), `request 0, from when it was due:
     0s  /search/*                   took 400ms
  400ms  /v1/chat/completions (big)  the answer: first token after 100ms, took 1.09s
  500ms  the user                    gets the first token
  1.49s  the user                    has the whole reply
`)
}

func TestAFailedCostSaysWhichCallsCostMost(t *testing.T) {
	_, seen := try(t, service(steady, func(u *turn) { u.embed(); u.ask(ignore); u.ask(ignore); u.relay() }), forty, a.CostPerRequest().AtMost(1))
	assert.Regexp(t, `where the money went, for each of 40 requests:
 +Other model calls \(big\) +\$2.04 +66% +80 calls, each about 20 tokens in and 100 out
 +The answer \(big\) +\$1.02 +33% .*
 +Embeddings +\$0.02 +1%`, seen.String())
}

func TestAFailedBaselineSaysWhichPartGrew(t *testing.T) {
	slo := a.TTFT().P(90).NoWorseThan(filepath.Join(t.TempDir(), "b.json"), 0.05)
	slow := mockserver.Config{TTFT: time.Second}
	t.Setenv("PERFTEST_UPDATE", "1")
	perftest.Run(t, withSearch(20*ms, slow), forty, slo)
	t.Setenv("PERFTEST_UPDATE", "")
	const want = `"Calls to /search/*" grew most, from 20ms to 420ms a request`
	_, seen := try(t, withSearch(420*ms, slow), forty, slo)
	assert.Contains(t, seen.String(), want)

	seen = spyOn(t, func(t testing.TB) {
		perftest.Compare(t, perftest.Pair{Base: withSearch(20*ms, slow), Candidate: withSearch(420*ms, slow)}, forty, a.TTFT().P(90).AddsAtMost(ms))
	})
	assert.Contains(t, seen.String(), want)
}

func TestThePageDrawsTheWorstRequestsUnderTheVerdict(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PERFTEST_REPORT_DIR", dir)
	try(t, withSearch(400*ms, mockserver.Config{TTFT: 400 * ms, TPOT: 2 * ms}), scenario(perftest.Users(1), 10, 101), a.TTFT().P(90).AtMost(120*ms))
	pages, _ := filepath.Glob(filepath.Join(dir, "*.html"))
	page, err := os.ReadFile(pages[0])
	require.NoError(t, err)
	above, _, _ := strings.Cut(string(page), `<dl class="tiles">`)
	assert.Equal(t, 3, strings.Count(above, `<figure class="chart waterfall">`))
	assert.Contains(t, above, `<i style="margin-left:40.00%;width:40.00%"></i><b style="width:20.00%"></b>`)
}

func TestTheMoneyIsForEachSuccessAndEachUpstream(t *testing.T) {
	_, seen := try(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		first, second := mock(dead, priced(listPrice))(t), mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status, Requests: []int{0, 1}}), priced(listPrice))(t)
		app := perftest.Serve(t, handling(first, func(u *turn) { u.relay(); u.model = second; u.apologise() }))
		app.Upstreams = []perftest.Endpoint{first, second}
		return app
	}), forty, a.CostPerRequest().AtMost(1))
	assert.Regexp(t, `for each of 38 requests:\n +The answer \(big, upstream 1\) +\$1.02 +100%`, seen.String())
}
