package sim

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func run(t *testing.T, f func(context.Context, *testing.T, *State)) error {
	return Run(t.Context(), t, f)
}

func TestTimeIsVirtualInside(t *testing.T) {
	assert.False(t, Inside())
	require.NoError(t, run(t, func(_ context.Context, t *testing.T, _ *State) {
		began := time.Now()
		time.Sleep(time.Hour)
		assert.True(t, Inside())
		assert.Equal(t, time.Hour, time.Since(began))
	}))
}

func TestASkipIsReported(t *testing.T) {
	assert.ErrorIs(t, run(t, func(_ context.Context, t *testing.T, _ *State) { t.SkipNow() }), ErrSkipped)
}

func TestTheOuterContextEndsTheSimulation(t *testing.T) {
	why := errors.New("out of time")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(why)
	var seen error
	require.NoError(t, Run(ctx, t, func(ctx context.Context, _ *testing.T, _ *State) {
		<-ctx.Done()
		seen = context.Cause(ctx)
	}))
	assert.Equal(t, why, seen)
}

func TestAGoroutineLeftBehindIsAnError(t *testing.T) {
	err := run(t, func(context.Context, *testing.T, *State) {
		go func() { <-make(chan int) }()
	})
	assert.ErrorContains(t, err, "a goroutine was left behind")
	assert.ErrorContains(t, err, "bubble_test.go:")

	assert.NoError(t, run(t, func(ctx context.Context, _ *testing.T, _ *State) {
		go func() { <-ctx.Done() }()
	}))
}

func TestARealDialSpoilsTheSimulation(t *testing.T) {
	err := run(t, func(ctx context.Context, _ *testing.T, _ *State) {
		httptrace.ContextClientTrace(ctx).ConnectStart("tcp", "127.0.0.1:1")
		<-ctx.Done()
	})
	assert.ErrorContains(t, err, "a handler dialled 127.0.0.1:1 for itself")
}

func TestTheTurnstileOrdersAnInstant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstile Turnstile
		var order []int
		var mu sync.Mutex
		var all sync.WaitGroup
		began := time.Now()
		for _, key := range []int{3, -1, 7, 0, 5} {
			all.Go(func() {
				turnstile.Pass(key)
				mu.Lock()
				defer mu.Unlock()
				order = append(order, key)
			})
		}
		all.Wait()
		turnstile.Close()
		turnstile.Pass(1) // it no longer holds anyone
		assert.Equal(t, []int{-1, 0, 3, 5, 7}, order)
		assert.Zero(t, time.Since(began))
	})
}

func TestWhichWaitsHoldTheClock(t *testing.T) {
	for state, holds := range map[string]bool{
		"sync.Mutex.Lock": true, "chan receive": true, "select": true,
		"chan receive (durable)": false, "sleep (durable)": false, "running": false, "syscall": false,
	} {
		assert.Equal(t, holds, goroutine{state: state}.holdsClock(), state)
	}
}
