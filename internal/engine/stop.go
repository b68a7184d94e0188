package engine

import (
	"errors"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A StopError is why a run was cut short.
type StopError struct {
	Reason metrics.IncompleteReason
	Err    error
}

func (e *StopError) Error() string { return e.Err.Error() }
func (e *StopError) Unwrap() error { return e.Err }

// ReasonOf returns the reason of the StopError in err. Any other error is taken for a context's.
func ReasonOf(err error) metrics.IncompleteReason {
	if stop, ok := errors.AsType[*StopError](err); ok {
		return stop.Reason
	}
	return metrics.IncompleteCancelled
}

// WithReason gives err a reason, unless it has one or is nil.
func WithReason(reason metrics.IncompleteReason, err error) error {
	if _, has := errors.AsType[*StopError](err); has || err == nil {
		return err
	}
	return &StopError{reason, err}
}
