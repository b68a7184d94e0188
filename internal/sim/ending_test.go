package sim

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStoppedServersJanitorHasTimeToWake(t *testing.T) {
	withJanitor := func(stops bool) error {
		return Run(t.Context(), t, func(_ context.Context, t *testing.T, _ *State) {
			_, _, err := Of(t).Listen(t)
			require.NoError(t, err)
			go func() {
				for !stops || t.Context().Err() == nil {
					time.Sleep(10 * time.Second)
				}
			}()
			time.Sleep(time.Second)
		})
	}
	assert.NoError(t, withJanitor(true))
	assert.ErrorContains(t, withJanitor(false), "left behind")
}

func TestASimulationThatHangsGivesBackTheDefaultTransport(t *testing.T) {
	was, outside := http.DefaultTransport, make(chan struct{})
	t.Setenv("STREAMSLO_INTERCEPT", "") // the bubble's own cleanup of it never runs
	ctx, giveUp := context.WithCancelCause(t.Context())
	hung := errors.New("hung")
	intercepted := make(chan error, 1)
	go func() {
		assert.NoError(t, <-intercepted)
		giveUp(hung)
	}()
	err := Run(ctx, t, func(_ context.Context, t *testing.T, s *State) {
		intercepted <- s.Intercept(t, "llm.example.com", s.memory.Listen(0).Addr().String())
		<-outside
	})
	assert.ErrorIs(t, err, hung)
	assert.Same(t, was, http.DefaultTransport)
}

func TestNothingPooledEntersOrLeavesASimulationThatListens(t *testing.T) {
	var pool sync.Pool
	fill := func() {
		for range 100 { // under the race detector, a pool drops some
			pool.Put(new(int))
		}
	}
	fill()
	assert.NoError(t, Run(t.Context(), t, func(_ context.Context, t *testing.T, _ *State) {
		_, _, err := Of(t).Listen(t)
		require.NoError(t, err)
		assert.Nil(t, pool.Get())
		fill()
	}))
	assert.Nil(t, pool.Get())
}
