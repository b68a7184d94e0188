// Package scene tells a run what happened around its endpoint, among the other servers of the same test.
package scene

import (
	"context"
	"sync"
)

// A Scene is shared by the endpoints that one test serves. The zero Scene is ready, and a nil one notes nothing.
type Scene struct {
	mu      sync.Mutex
	mocks   Tokens
	refused string
	// begun and ended count runs.
	begun, ended int
}

// Tokens are what mock servers have read and generated.
type Tokens struct{ Input, Output int }

type key struct{}

// With returns a context under which [CountTokens] adds to s.
func With(ctx context.Context, s *Scene) context.Context { return context.WithValue(ctx, key{}, s) }

// CountTokens is called by the mock with the context of each request that it ran, whatever handlers wrap it.
func CountTokens(ctx context.Context, input, output int) {
	if s, ok := ctx.Value(key{}).(*Scene); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.mocks = Tokens{s.mocks.Input + input, s.mocks.Output + output}
	}
}

// Refuse notes an address that could not be reached.
func (s *Scene) Refuse(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = addr
}

// Begin starts a run, and returns what ends it. That gives the mocks' tokens during the run, or
// none if another run overlapped it, and an address that was refused since the last run.
func (s *Scene) Begin() (end func() (mocks Tokens, refused string)) {
	if s == nil {
		return func() (Tokens, string) { return Tokens{}, "" }
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before, alone := s.mocks, s.begun == s.ended
	s.begun++
	begun := s.begun
	return func() (mocks Tokens, refused string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ended++; alone && s.begun == begun {
			mocks = Tokens{s.mocks.Input - before.Input, s.mocks.Output - before.Output}
		}
		refused, s.refused = s.refused, ""
		return mocks, refused
	}
}
