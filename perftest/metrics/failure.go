package metrics

import (
	"fmt"
	"time"
)

// A FailureKind says how a request failed.
type FailureKind string

// The kinds of failure.
const (
	FailureConnect     FailureKind = "connect"         // no reply began
	FailureTimeout     FailureKind = "timeout"         // the scenario's Timeout passed
	FailureRateLimited FailureKind = "rate-limited"    // status 429
	FailureStatus      FailureKind = "status"          // any other status that is not 2xx
	FailureInStream    FailureKind = "in-stream error" // an error, or a failing finish reason, inside a 2xx reply
	FailureTruncated   FailureKind = "truncated"       // the stream ended before the reply did
	FailureMalformed   FailureKind = "malformed"       // not that API's reply, or past a size limit
	FailureEmpty       FailureKind = "empty"           // a reply with no output
	FailureConcealed   FailureKind = "concealed"       // a service reported success, though its model failed or words were lost
	FailureInterrupted FailureKind = "interrupted"     // the run was cut short: not the server's fault
)

// A Failure is why a request failed.
type Failure struct {
	Kind FailureKind `json:"kind"`
	// Status is the HTTP status, if that was the failure.
	Status int `json:"status,omitempty"`
	// RetryAfter is how long the server asked the client to wait, if it did.
	RetryAfter time.Duration `json:"retry_after,omitempty"`
	// Message is the start of the server's own text, without secrets or control characters.
	Message string `json:"message,omitempty"`
}

// String gives the failure in one line.
func (f *Failure) String() string {
	s := string(f.Kind)
	if f.Status != 0 {
		s = fmt.Sprintf("%s %d", s, f.Status)
	}
	if f.Message != "" {
		s += ": " + f.Message
	}
	return s
}
