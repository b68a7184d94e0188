package mockserver

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A FaultKind is a way in which a reply goes wrong.
type FaultKind string

// The kinds of [Fault]. StreamError, Cut and Reset take the place of the token that would have
// followed AfterTokens. They, Hang and Malformed strike a shorter reply after its last token.
const (
	// Stall makes the gap after token AfterTokens last Duration instead of TPOT.
	// With AfterTokens 0, Duration takes the place of TTFT.
	Stall FaultKind = "stall"
	// Status answers with an error status after Duration, without taking a slot.
	Status FaultKind = "status"
	// StreamError ends the stream with the API's error event. A reply that is not streamed gets the status.
	StreamError FaultKind = "stream-error"
	// Cut ends the body cleanly, with no finish reason and no terminator.
	Cut FaultKind = "cut"
	// Reset aborts the connection, or in HTTP/2 the stream.
	Reset FaultKind = "reset"
	// Hang sends no more tokens, and keeps its slot until the client leaves.
	Hang FaultKind = "hang"
	// NoUsage leaves the token counts out.
	NoUsage FaultKind = "no-usage"
	// Split flushes the reply a few bytes at a time. It is still valid, and takes no longer.
	Split FaultKind = "split"
	// Malformed sends an event of broken JSON after token AfterTokens, and then carries on.
	Malformed FaultKind = "malformed"
)

// faultFields lists the optional fields that each kind reads.
var faultFields = map[FaultKind][]string{
	Stall:       {"AfterTokens", "Duration", "KeepAlive"},
	Status:      {"Status", "Duration"},
	StreamError: {"AfterTokens", "Status"},
	Cut:         {"AfterTokens"},
	Reset:       {"AfterTokens"},
	Hang:        {"AfterTokens", "KeepAlive"},
	NoUsage:     {},
	Split:       {},
	Malformed:   {"AfterTokens"},
}

// A Fault applies to every request, unless you narrow it with Requests, Share, Prompt, From or Until.
// A request must then match all that you set.
type Fault struct {
	Kind FaultKind

	// Requests chooses by order of arrival, from 0. Warm-up requests and retries count;
	// probes, and requests refused for their key or body, do not.
	Requests []int
	// Share chooses this share of requests, from 0 to 1, by the seed. A retry draws again.
	Share float64
	// Prompt chooses requests whose prompt contains this text.
	Prompt string

	// AfterTokens is the number of tokens that the reply generates first.
	AfterTokens int
	// Duration is the length of a Stall, or the wait before a Status.
	Duration time.Duration
	// Status is the code of a Status or StreamError, from 400 to 599. The default is 500.
	Status int
	// KeepAlive is the interval of keep-alives in the stream during a Stall or Hang. 0 sends none.
	KeepAlive time.Duration

	// From and Until choose the requests that arrive in this span of time, counted from the mock's first request.
	// From is inside the span and Until is not. With Until 0, the span has no end.
	From, Until time.Duration
}

// chooses reports whether Requests, From and Until allow the request that is the nth to arrive, at the given time.
func (f *Fault) chooses(n int, at time.Duration) bool {
	_, listed := slices.BinarySearch(f.Requests, n)
	return (listed || len(f.Requests) == 0) && at >= f.From && (f.Until == 0 || at < f.Until)
}

func (f Fault) problems(prefix string) error {
	reads, known := faultFields[f.Kind]
	if !known {
		return fmt.Errorf("%sKind is %q: use stall, status, stream-error, cut, reset, hang, no-usage, split or malformed", prefix, f.Kind)
	}
	errs := []error{upTo(prefix+"Share", f.Share, 1), notNegative(prefix+"From", f.From)}
	if f.Until != 0 && f.Until <= f.From {
		errs = append(errs, fmt.Errorf("%sUntil is %v: use a time after From (%v), or 0 for no end", prefix, f.Until, f.From))
	}
	for _, field := range []struct {
		name string
		set  bool
		err  error
	}{
		{"AfterTokens", f.AfterTokens != 0, notNegative(prefix+"AfterTokens", f.AfterTokens)},
		{"Duration", f.Duration != 0, notNegative(prefix+"Duration", f.Duration)},
		{"KeepAlive", f.KeepAlive != 0, notNegative(prefix+"KeepAlive", f.KeepAlive)},
		{"Status", f.Status != 0, nil},
	} {
		if field.set && !slices.Contains(reads, field.name) {
			field.err = fmt.Errorf("%s%s means nothing to a %s fault: leave it out", prefix, field.name, f.Kind)
		}
		errs = append(errs, field.err)
	}
	if f.Requests != nil && len(f.Requests) == 0 {
		errs = append(errs, fmt.Errorf("%sRequests is empty: list some, or leave it out to choose every request", prefix))
	}
	if len(f.Requests) > 0 && slices.Min(f.Requests) < 0 {
		errs = append(errs, fmt.Errorf("%sRequests holds %d: requests count from 0", prefix, slices.Min(f.Requests)))
	}
	if f.Status != 0 && (f.Status < 400 || f.Status > 599) {
		errs = append(errs, fmt.Errorf("%sStatus is %d: use a code from 400 to 599", prefix, f.Status))
	}
	if f.Kind == Stall && f.Duration == 0 {
		errs = append(errs, fmt.Errorf("%sDuration is 0: say how long the stall lasts", prefix))
	}
	return errors.Join(errs...)
}

// A faultList is the faults that strike one request, in the order of Config.Faults.
type faultList []*Fault

// find returns the first fault of a kind, or nil.
func (s faultList) find(kind FaultKind) *Fault {
	for _, f := range s {
		if f.Kind == kind {
			return f
		}
	}
	return nil
}

// stall returns the Stall that follows the given number of tokens, or nil.
func (s faultList) stall(after int) *Fault {
	for _, f := range s {
		if f.Kind == Stall && f.AfterTokens == after {
			return f
		}
	}
	return nil
}

// ending returns the earliest fault that keeps the reply from finishing, or nil.
func (s faultList) ending() *Fault {
	var first *Fault
	for _, f := range s {
		ends := f.Kind == StreamError || f.Kind == Cut || f.Kind == Reset || f.Kind == Hang
		if ends && (first == nil || f.AfterTokens < first.AfterTokens) {
			first = f
		}
	}
	return first
}
