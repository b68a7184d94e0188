package gate

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const progressEvery = 5 * time.Second

// progress is the observer that prints a line every few seconds. The zero value prints nothing.
type progress struct {
	every time.Duration
	// spent gives what the run has used so far, by its own requests or by its upstreams.
	spent    func() metrics.Spend
	quit     chan struct{}
	printing sync.WaitGroup

	mu           sync.Mutex
	done, failed int
	recentTTFT   []float64
}

// start prints to out, unless that is nil, until stop is called.
func (p *progress) start(out io.Writer, s engine.Scenario, inFlight func() int) {
	if out == nil {
		return
	}
	began := time.Now()
	p.quit = make(chan struct{})
	p.printing.Go(func() {
		tick := time.NewTicker(cmp.Or(p.every, progressEvery))
		defer tick.Stop()
		for {
			select {
			case <-p.quit:
				return
			case <-tick.C:
				fmt.Fprintln(out, p.line(s, inFlight(), time.Since(began)))
			}
		}
	})
}

func (p *progress) stop() {
	if p.quit != nil {
		close(p.quit)
		p.printing.Wait()
	}
}

func (p *progress) Observe(f *engine.Finished) bool {
	if p.quit == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done++; f.Request.Failure != nil {
		p.failed++
	}
	if ttft, ok := f.Request.TTFT(); ok {
		p.recentTTFT = append(p.recentTTFT, float64(ttft))
	}
	return false
}

func (p *progress) line(s engine.Scenario, inFlight int, elapsed time.Duration) string {
	p.mu.Lock()
	done, failed, recent := p.done, p.failed, p.recentTTFT
	p.recentTTFT = nil
	p.mu.Unlock()

	spent := p.spent()
	when, count, ttft := elapsed.Round(time.Second).String(), fmt.Sprint(done), "-"
	if s.Duration > 0 {
		when += " of " + s.Duration.String()
	}
	if total := s.MaxRequests(); total > 0 {
		count += fmt.Sprint(" of ", total)
	}
	if median, err := stats.PercentileNearestRank(recent, 50); err == nil {
		ttft = measure.Nanos.Format(median)
	}
	spend := text.Count(spent.Tokens, "token")
	if spent.USD > 0 {
		spend += ", " + measure.Dollars.Format(spent.USD)
	}
	return fmt.Sprintf("%s: %s done, %d in flight, %s, TTFT p50 now %s, spent %s", when, count, inFlight, text.Count(failed, "error"), ttft, spend)
}
