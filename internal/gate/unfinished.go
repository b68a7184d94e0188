package gate

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A placeholder is a result that does not pass, which stands among the reports while a call goes on.
// A process that is killed leaves it behind, so that a summary of the runs that did finish is not green.
type placeholder struct {
	// dirs is empty for a call that publishes nothing.
	dirs    []string
	file    string
	virtual bool
	// about is the test and load that the file names.
	about [2]string
	// owed says that a run has begun since the last result was published.
	owed bool
}

// holdPlace writes the placeholder for a run of s, unless that is the one that stands already.
func (g *Gate) holdPlace(s engine.Scenario) error {
	p := &g.placeholder
	if len(p.dirs) == 0 {
		return nil
	}
	r := &metrics.Result{
		Test: g.Test, Scenario: g.describe(s), Started: time.Now().UTC(), Virtual: p.virtual,
		Incomplete: "the run never finished: its process was killed or crashed, or is still running", IncompleteReason: metrics.IncompleteUnfinished,
	}
	r = g.Redacted(r)
	named := *r
	if r.Test.Curve != "" { // one file stands for each load in turn
		r.Test.Curve, named.Scenario.Load = "", ""
	}
	about := [2]string{r.Test.Name, r.Scenario.Load}
	if p.file == "" {
		p.file = "unfinished-" + report.FileName(&named) + ".json"
	} else if about == p.about {
		return nil
	}
	p.about = about
	var errs []error
	for _, dir := range p.dirs {
		errs = append(errs, store.WriteResult(filepath.Join(dir, p.file), judge.AttachVerdicts(r, nil)))
	}
	return errors.Join(errs...)
}

// Skipped says that the call will publish nothing more, and that this is no failure.
func (g *Gate) Skipped() { g.placeholder.owed = false }

// release removes the placeholder, unless a result is still owed, as when the test is panicking.
func (p *placeholder) release() {
	for _, dir := range p.dirs {
		if !p.owed {
			_ = os.Remove(filepath.Join(dir, p.file)) // one that stays fails the summary, and says why
		}
	}
}
