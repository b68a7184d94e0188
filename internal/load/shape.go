// Package load decides when requests are due, and sends them then.
// Schedules are pure functions of a Shape and a seed.
package load

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Limits on a load.
const (
	DefaultCap  = 10_000 // requests in flight in an open loop that sets no cap
	MaxUsers    = 1_000_000
	MaxRequests = 100_000_000
	MaxSpan     = 365 * 24 * time.Hour
)

// A Kind is a way to pace requests.
type Kind int

// The kinds. All but Closed are open loops.
const (
	Closed Kind = iota + 1
	Even
	Poisson
	Gamma
)

// A Segment moves in a straight line from one level to another: users if Closed, else requests a second.
type Segment struct {
	Name     string
	Kind     Kind
	From, To float64
	CV       float64       // of a Gamma's gaps
	Duration time.Duration // 0 if the Shape is not staged
}

// A Shape is a load: one endless segment, stages, or listed times.
type Shape struct {
	Segments []Segment
	Staged   bool
	Times    []time.Duration
	Listed   bool
	Options
	// Err is a mistake that was made in building it.
	Err error
}

// Options apply to a whole Shape.
type Options struct {
	ThinkMin, ThinkMax time.Duration
	Cap                int
	Cold, Burst        bool
}

// Closed reports whether users wait for replies.
func (s Shape) Closed() bool { return len(s.Segments) > 0 && s.Segments[0].Kind == Closed }

// Random reports whether arrivals come at random, so that a quiet start says little of the rest.
func (s Shape) Random() bool {
	return slices.ContainsFunc(s.Segments, func(seg Segment) bool { return seg.Kind == Poisson || seg.Kind == Gamma })
}

// Peak is the highest level; for listed times, the mean rate.
func (s Shape) Peak() (peak float64) {
	if n := len(s.Times); n > 1 && s.Times[n-1] > s.Times[0] {
		return float64(n-1) / (s.Times[n-1] - s.Times[0]).Seconds()
	}
	for _, seg := range s.Segments {
		peak = max(peak, seg.From, seg.To)
	}
	return peak
}

// Ramp returns the segment from one steady load to another of the same kind.
func Ramp(a, b Shape) (Segment, error) {
	if len(a.Segments) != 1 || len(b.Segments) != 1 || a.Staged || b.Staged ||
		a.Segments[0].Kind != b.Segments[0].Kind || a.Segments[0].CV != b.Segments[0].CV {
		return Segment{}, errors.New("must be of one kind: Users, Rate, Poisson, or Bursty with one cv")
	}
	seg := a.Segments[0]
	seg.To = b.Segments[0].From
	return seg, nil
}

// Steady returns a load that stays at one level. cv is for Gamma.
func Steady(kind Kind, level, cv float64) Shape {
	return Shape{Segments: []Segment{{Kind: kind, From: level, To: level, CV: cv}}}
}

// At returns a steady load at another level, with the same options.
func (s Shape) At(level float64) Shape {
	s.Segments = Steady(s.Segments[0].Kind, level, s.Segments[0].CV).Segments
	return s
}

// span is how long the stages last, or 0.
func (s Shape) span() (total time.Duration) {
	for _, seg := range s.Segments {
		total += seg.Duration
	}
	return total
}

// StageNames lists the stages, if there are any.
func (s Shape) StageNames() (names []string) {
	for _, seg := range s.Segments {
		if s.Staged && !slices.Contains(names, seg.Name) {
			names = append(names, seg.Name)
		}
	}
	return names
}

// StageSpans gives the time of each stage, if there are any.
func (s Shape) StageSpans() (spans []metrics.StageSpan) {
	var from time.Duration
	for _, seg := range s.Segments {
		if s.Staged {
			spans = append(spans, metrics.StageSpan{Name: seg.Name, From: from, To: from + seg.Duration})
			from += seg.Duration
		}
	}
	return spans
}

// StageAt names the stage that holds t.
func (s Shape) StageAt(t time.Duration) (name string) {
	for _, seg := range s.Segments {
		name = seg.Name
		t -= seg.Duration
		if t < 0 {
			break
		}
	}
	return name
}

// String describes the load. Loads that differ have different descriptions: baselines rely on it.
func (s Shape) String() string {
	var parts []string
	for _, seg := range s.Segments {
		parts = append(parts, seg.String())
	}
	out := strings.Join(parts, " then ")
	if s.Listed {
		h := fnv.New32a()
		fmt.Fprint(h, s.Times)
		out = fmt.Sprintf("%s (%08x)", text.Count(len(s.Times), "listed arrival"), h.Sum32())
	}
	switch {
	case s.ThinkMax > s.ThinkMin:
		out += fmt.Sprintf(" thinking %v to %v", s.ThinkMin, s.ThinkMax)
	case s.ThinkMax > 0:
		out += fmt.Sprintf(" thinking %v", s.ThinkMax)
	}
	if s.Cap > 0 {
		out += fmt.Sprintf(" with at most %d in flight", s.Cap)
	}
	if s.Cold {
		out += " on cold connections"
	}
	if s.Burst {
		out += " starting at once"
	}
	return out
}

func (seg Segment) String() string {
	out := text.Number(seg.From, 12)
	if seg.To != seg.From {
		out += " to " + text.Number(seg.To, 12)
	}
	switch {
	case seg.Kind == Closed && out == "1":
		out += " user"
	case seg.Kind == Gamma:
		out += fmt.Sprintf(" req/s in bursts (cv %v)", seg.CV)
	default:
		out += [...]string{Closed: " users", Even: " req/s", Poisson: " req/s Poisson"}[seg.Kind]
	}
	if seg.Duration > 0 {
		out += fmt.Sprintf(" for %v", seg.Duration)
	}
	return out
}

// Validate reports a Shape that cannot run, or would not end, under these stop conditions.
func (s Shape) Validate(requests int, duration time.Duration) error {
	if err := s.validate(); err != nil {
		return fmt.Errorf("%s%w", setting.Either("Scenario.Load: ", ""), err)
	}
	var expected float64
	for _, seg := range s.Segments {
		expected += (seg.From + seg.To) / 2 * max(seg.Duration, duration).Seconds()
	}
	switch {
	case requests < 0 || requests > MaxRequests:
		return fmt.Errorf("%v is %d: give 1 to %d, or leave it out and set %v", setting.Requests, requests, MaxRequests, setting.Duration)
	case duration < 0 || duration > MaxSpan:
		return fmt.Errorf("%v is %v: give up to a year, or leave it out and set %v", setting.Duration, duration, setting.Requests)
	case s.Staged && requests > 0:
		return errors.New("Scenario.Requests could end the run before its last stage: set it to 0, as the stages end the run")
	case duration > 0 && duration < s.span():
		return fmt.Errorf("Scenario.Duration is %v, but the stages last %v: set it to 0, as the stages end the run", duration, s.span())
	case requests == 0 && duration == 0 && !s.Staged && !s.Listed:
		return errors.New("the scenario would never stop: set Scenario.Requests or Scenario.Duration")
	case s.Closed() || s.Listed:
	case requests == 0 && expected > MaxRequests:
		return fmt.Errorf("a load of %v would send over %d requests: lower the rate or %v", s, MaxRequests, setting.Duration)
	case duration == 0 && !s.Staged && float64(requests-1)/s.Peak() > MaxSpan.Seconds():
		return fmt.Errorf("a load of %v would take over a year: raise the rate", s)
	}
	return nil
}

func (s Shape) validate() error {
	switch {
	case s.Err != nil:
		return s.Err
	case s.Listed && len(s.Times) == 0:
		return errors.New("Arrivals has no times: give at least one")
	case s.Listed && (s.Times[0] < 0 || !slices.IsSorted(s.Times) || s.Times[len(s.Times)-1] > MaxSpan):
		return errors.New("Arrivals has times that are negative, out of order or over a year: give them in rising order from 0")
	case !s.Listed && len(s.Segments) == 0:
		return errors.New("there is none: set it to perftest.Users(n), Rate(r) or Poisson(r)")
	case s.ThinkMin < 0 || s.ThinkMax < s.ThinkMin || s.ThinkMax > MaxSpan:
		return fmt.Errorf("the think time is %v to %v: give 0 or more, the shorter first", s.ThinkMin, s.ThinkMax)
	case s.Cap > 0 && s.Closed():
		return errors.New("MaxInFlight is for open loops: with Users(n), n is the cap")
	}
	for _, seg := range s.Segments {
		if err := seg.validate(s.Staged); err != nil {
			return err
		}
		if (seg.Kind == Closed) != s.Closed() {
			return errors.New("its stages mix users and rates: use one or the other")
		}
	}
	if s.Staged && s.Peak() == 0 {
		return errors.New("every stage is empty: give one some users or a rate")
	}
	return nil
}

func (seg Segment) validate(staged bool) error {
	for _, level := range []float64{seg.From, seg.To} {
		switch valid := level > 0 && !math.IsInf(level, 0) || staged && level == 0; {
		case seg.Kind == Closed && (!valid || level > MaxUsers):
			return fmt.Errorf("it has %.0f users: give 1 to %d", level, MaxUsers)
		case !valid:
			return fmt.Errorf("the rate is %v: give a finite number of requests a second, above 0", level)
		}
	}
	switch {
	case seg.Kind == Gamma && !(seg.CV >= 0.01 && seg.CV <= 20):
		return fmt.Errorf("Bursty's cv is %v: give 0.01 to 20, where 1 is Poisson and more is burstier", seg.CV)
	case staged && (seg.Duration <= 0 || seg.Duration > MaxSpan):
		return fmt.Errorf("stage %q has Duration %v: give one above 0", seg.Name, seg.Duration)
	}
	return nil
}

// An Opaque holds a Shape out of users' sight. The public Load is defined as one.
type Opaque struct{ shape Shape }

// Of returns the shape of a public Load.
func Of[L ~struct{ shape Shape }](l L) Shape { return Opaque(l).shape }

// As returns a shape as a public Load.
func As[L ~struct{ shape Shape }](s Shape) L { return L(Opaque{s}) }
