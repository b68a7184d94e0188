package shard

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/text"
)

const defaultWait = 5 * time.Minute

// ErrOnlyRun refuses a call in which every shard would send the whole load.
var ErrOnlyRun = errors.New("only Run can be sharded, not Bench, Capacity, Compare, Measure or Sweep: " +
	"leave this test out with -run or -skip and run it without PERFTEST_SHARD, or call Run in a subtest for each load")

// A Setting is what PERFTEST_SHARD asks of this process: to be shard Index of Count, to merge, or nothing.
type Setting struct {
	Index, Count int
	Merge        bool
	// Wait limits each wait for the other shards.
	Wait time.Duration
}

// ParseSetting reads the value of PERFTEST_SHARD. wait is 0 for the default.
func ParseSetting(value string, wait time.Duration) (Setting, error) {
	sh := Setting{Merge: value == "merge", Wait: cmp.Or(wait, defaultWait)}
	if value == "" || sh.Merge {
		return sh, nil
	}
	before, after, _ := strings.Cut(value, "/")
	i, errI := strconv.Atoi(before)
	n, errN := strconv.Atoi(after)
	if errI != nil || errN != nil || i < 0 || i >= n || n > Max {
		return sh, fmt.Errorf(`PERFTEST_SHARD is %q: give "merge", or i/n counted from 0, such as 0/4 to 3/4, for up to %d shards`, value, Max)
	}
	sh.Index, sh.Count = i, n
	return sh, nil
}

// On reports whether this process is a shard or the merge.
func (sh Setting) On() bool { return sh.Merge || sh.Count > 0 }

// Divides reports a valid scenario that the shards cannot send between them.
func (sh Setting) Divides(s engine.Scenario) error {
	tooFew := func(what string) error {
		return fmt.Errorf("%s cannot be divided among %d shards: raise that, or use fewer shards", what, sh.Count)
	}
	switch shape := s.Load; {
	case s.StopWhenDecided:
		return errors.New("Scenario.StopWhenDecided cannot be sharded, as no shard sees all the requests: drop it, or unset PERFTEST_SHARD")
	case shape.Closed() && int(shape.Peak()) < sh.Count:
		return tooFew(text.Count(int(shape.Peak()), "user"))
	case sh.Count > 0 && shape.Cap%sh.Count != 0: // arrivals are divided evenly, so fewer slots would queue more
		return tooFew(fmt.Sprintf("MaxInFlight(%d)", shape.Cap))
	case s.MaxRequests() > 0 && s.MaxRequests() < sh.Count:
		return tooFew(text.Count(s.MaxRequests(), "request"))
	}
	return nil
}

// weights are the requests that each shard sends, where the scenario fixes that, or else its users.
// Even shares would cut short a run that fits its budget, whenever the users do not divide evenly.
func (sh Setting) weights(s engine.Scenario) Weights {
	shape, w := s.Load, make(Weights, sh.Count)
	users := sh.Count
	if shape.Closed() {
		users = int(shape.Peak())
	}
	w.Deal(cmp.Or(s.MaxRequests(), users), users)
	if s.MaxRequests() > 0 {
		w.Deal(s.Warmup, s.WarmupUsers())
	}
	return w
}
