// Package sim holds all of a test's state, and gives it a network: on loopback, or in memory and virtual time under a watchdog.
package sim

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/memnet"
	"github.com/streamslo/streamslo/internal/record"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A State is all that the library keeps for one test. A simulation is a test of its own, below the one that runs it.
type State struct {
	Log       record.Log
	Turnstile Turnstile
	// Bubble is nil on the real clock, and in a bubble that the user made.
	Bubble *Bubble
	// Patience, if set, replaces the watchdog's. It is for this project's own tests of a clock that is stuck.
	Patience time.Duration
	// UsedFromEnv says that the test has asked for the environment's endpoint.
	UsedFromEnv atomic.Bool
	// Site is where the test last called the library.
	Site atomic.Pointer[metrics.Test]
	// Concluded says that a run has been reported to the test, and Failed that one did not pass.
	Concluded, Failed atomic.Bool

	name string
	// ctx is the same however the test's T is wrapped, and tells a simulation from the test of the same name.
	ctx         context.Context
	virtual     bool
	memory      memnet.Network
	loopback    sync.Map // its keys are the addresses of listeners
	allowed     sync.Map // its keys are parts of the names of functions
	intercepted atomic.Pointer[interceptor]
}

var tests struct {
	sync.Mutex
	running []*State // the oldest first
}

// Of returns t's state, which lasts until t ends.
func Of(t testing.TB) *State {
	tests.Lock()
	defer tests.Unlock()
	for _, s := range tests.running {
		if s.ctx == t.Context() {
			return s
		}
	}
	s := &State{name: t.Name(), ctx: t.Context(), virtual: Inside()}
	s.memory.Stray = s.Log.Refuse
	tests.running = append(tests.running, s)
	t.Cleanup(func() {
		tests.Lock()
		defer tests.Unlock()
		tests.running = slices.DeleteFunc(tests.running, func(other *State) bool { return other == s })
	})
	return s
}

func running() []*State {
	tests.Lock()
	defer tests.Unlock()
	return slices.Clone(tests.running)
}

// AndAbove lists s, and then the states of the tests above it, the nearest first.
func (s *State) AndAbove() []*State {
	above := slices.DeleteFunc(running(), func(other *State) bool {
		return other == s || other.virtual || !strings.HasPrefix(s.name+"/", other.name+"/")
	})
	slices.SortStableFunc(above, func(a, b *State) int { return len(b.name) - len(a.name) })
	return append([]*State{s}, above...)
}

// Allow lets goroutines outlive the test's simulations if a function in their stack has one of these in its name.
func (s *State) Allow(names ...string) {
	for _, name := range names {
		s.allowed.Store(name, true)
	}
}
