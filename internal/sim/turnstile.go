package sim

import (
	"cmp"
	"slices"
	"sync"
	"testing/synctest"
)

// A Turnstile puts in order the goroutines of a bubble that act at the same instant,
// which the runtime would shuffle. It takes no virtual time. The zero value is ready.
type Turnstile struct {
	mu      sync.Mutex
	waiting []waiter // the next is last
	turning bool
	closed  bool
	turner  sync.WaitGroup
}

type waiter struct {
	key  int
	pass chan struct{}
}

// Pass returns once all else at this instant is idle, and callers with lower keys have gone as far as they can.
func (t *Turnstile) Pass(key int) {
	w := waiter{key, make(chan struct{})}
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return
	}
	at, _ := slices.BinarySearchFunc(t.waiting, key, func(w waiter, key int) int { return cmp.Compare(key, w.key) })
	t.waiting = slices.Insert(t.waiting, at, w)
	if !t.turning {
		t.turning = true
		t.turner.Go(t.turn)
	}
	t.mu.Unlock()
	<-w.pass
}

// turn is the only caller of synctest.Wait, which allows one at a time.
func (t *Turnstile) turn() {
	for more := true; more; {
		synctest.Wait()
		t.mu.Lock()
		more = len(t.waiting) > 0
		if more {
			last := len(t.waiting) - 1
			close(t.waiting[last].pass)
			t.waiting = t.waiting[:last]
		}
		t.turning = more
		t.mu.Unlock()
	}
}

// Close waits until the turnstile is still, so that others may call synctest.Wait. Later callers pass at once.
func (t *Turnstile) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.turner.Wait()
}
