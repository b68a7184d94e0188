package served

import (
	"context"
	"sync"
)

// A Log holds what happened at the servers of one test. The zero Log is ready, and a nil one notes nothing.
type Log struct {
	mu      sync.Mutex
	mocks   Tokens
	refused string
	// begun and ended count runs.
	begun, ended int
}

// Tokens are what mock servers have read and generated.
type Tokens struct{ Input, Output int }

type logKey struct{}

// WithLog returns a context under which [CountTokens] adds to l.
func WithLog(ctx context.Context, l *Log) context.Context { return context.WithValue(ctx, logKey{}, l) }

// LogOf returns the Log that ctx carries, or nil.
func LogOf(ctx context.Context) *Log {
	l, _ := ctx.Value(logKey{}).(*Log)
	return l
}

// CountTokens is called by the mock with the context of each request that it ran, whatever handlers wrap it.
func CountTokens(ctx context.Context, input, output int) {
	if l := LogOf(ctx); l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.mocks = Tokens{l.mocks.Input + input, l.mocks.Output + output}
	}
}

// Refuse notes an address that could not be reached.
func (l *Log) Refuse(addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = addr
}

// Begin starts a run, and returns what ends it. That gives the mocks' tokens during the run, or
// none if another run overlapped it, and an address that was refused since the last run.
func (l *Log) Begin() (end func() (mocks Tokens, refused string)) {
	if l == nil {
		return func() (Tokens, string) { return Tokens{}, "" }
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	before, alone := l.mocks, l.begun == l.ended
	l.begun++
	begun := l.begun
	return func() (mocks Tokens, refused string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ended++
		if alone && l.begun == begun {
			mocks = Tokens{l.mocks.Input - before.Input, l.mocks.Output - before.Output}
		}
		refused, l.refused = l.refused, ""
		return mocks, refused
	}
}
