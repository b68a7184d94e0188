package watch

import (
	"cmp"
	"context"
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

// Progress prints a line to out while a run of s goes on. every is the time between lines, or 0 for the usual.
func Progress(out io.Writer, every time.Duration, s engine.Scenario, inFlight func() int, spent func() metrics.Spend) engine.Observer {
	return &progress{out: out, every: cmp.Or(every, progressEvery), scenario: s, inFlight: inFlight, spent: spent, quit: make(chan struct{})}
}

type progress struct {
	out      io.Writer
	every    time.Duration
	scenario engine.Scenario
	inFlight func() int
	spent    func() metrics.Spend
	quit     chan struct{}
	printing sync.WaitGroup

	mu           sync.Mutex
	done, failed int
	recentTTFT   []float64
}

func (p *progress) Start(_ context.Context, zero time.Time) {
	p.printing.Go(func() {
		tick := time.NewTicker(p.every)
		defer tick.Stop()
		for {
			select {
			case <-p.quit:
				return
			case <-tick.C:
				fmt.Fprintln(p.out, p.line(time.Since(zero)))
			}
		}
	})
}

func (p *progress) Finish(context.Context, *metrics.Result) error {
	close(p.quit)
	p.printing.Wait()
	return nil
}

func (p *progress) Observe(f *engine.Finished) bool {
	if f.Warmup {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	if f.Request.Failure != nil {
		p.failed++
	}
	if ttft, ok := f.Request.TTFT(); ok {
		p.recentTTFT = append(p.recentTTFT, float64(ttft))
	}
	return false
}

func (p *progress) line(elapsed time.Duration) string {
	p.mu.Lock()
	done, failed, recent := p.done, p.failed, p.recentTTFT
	p.recentTTFT = nil
	p.mu.Unlock()

	s, spent := p.scenario, p.spent()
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
	return fmt.Sprintf("%s: %s done, %d in flight, %s, TTFT p50 now %s, spent %s", when, count, p.inFlight(), text.Count(failed, "error"), ttft, spend)
}
