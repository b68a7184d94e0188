package gate

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/streamslo/streamslo/internal/atomicfile"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// baselineOwners maps each baseline that this process writes to the run that writes it.
var baselineOwners sync.Map

// checkBaselines finds a file that cannot be used before the run has been paid for.
func (g *Gate) checkBaselines(s engine.Scenario, slos []judge.SLO) error {
	for _, b := range judge.Baselines(slos) {
		if b.Path == "" {
			continue // refused with the other mistakes in SLOs
		}
		if !g.Env.Update {
			if _, err := store.ReadBaseline(b.Path); err != nil {
				return err
			}
			continue
		}
		if err := atomicfile.CheckDir(filepath.Dir(b.Path)); err != nil {
			return fmt.Errorf("baseline %s cannot be written (%w): give another path", b.Path, err)
		}
		path, _ := filepath.Abs(b.Path)
		me := fmt.Sprintf("%s (%v)", g.Test.Name, s.Load)
		if owner, _ := baselineOwners.LoadOrStore(path, me); owner != me {
			return fmt.Errorf("baseline %s is also written by %s: give each run a file of its own", b.Path, owner)
		}
	}
	return nil
}

// updateBaselines judges r, and writes it into the baselines instead of comparing it with them.
// It writes nothing unless every verdict is a pass.
func updateBaselines(r *metrics.Result, slos []judge.SLO) *metrics.Result {
	judged := judge.ForRecording(r, slos)
	if !judged.Passed() {
		return judged
	}
	byPath := map[string]map[int]judge.Baseline{}
	for i, b := range judge.Baselines(slos) {
		if byPath[b.Path] == nil {
			byPath[b.Path] = map[int]judge.Baseline{}
		}
		byPath[b.Path][i] = b
	}
	for path, members := range byPath {
		f, err := store.BaselineFor(path, r)
		notes := map[string]string{}
		for _, i := range slices.Sorted(maps.Keys(members)) {
			// Two tolerances on one statistic must not store its run twice.
			if b := members[i]; err == nil && notes[b.Stat.Name()] == "" {
				notes[b.Stat.Name()] = b.AddRun(f, r)
			}
		}
		if err == nil {
			err = f.Write(path)
		}
		for i, b := range members {
			v := &judged.Verdicts[i]
			if v.Detail = "written to " + path + notes[b.Stat.Name()]; err != nil {
				v.Status, v.Reason, v.Detail = metrics.Fail, metrics.ReasonBaseline, err.Error()
			}
		}
	}
	return judged
}
