package sim

import (
	"runtime/metrics"
	"time"
)

// socketTick is how often the watchdog asks whether the process is idle.
const socketTick = 2 * time.Millisecond

// A socketWatch catches short waits on a real socket. A sound simulation never waits in real time,
// so stacks need reading only when nothing else runs, and it then costs the simulation nothing.
type socketWatch struct{ notBefore time.Time }

func (w *socketWatch) look(b *Bubble) {
	began := time.Now()
	if began.Before(w.notBefore) {
		return
	}
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	var active uint64
	for _, s := range samples {
		if s.Value.Kind() == metrics.KindUint64 {
			active += s.Value.Uint64()
		}
	}
	if active == 1 {
		all, _ := b.goroutines()
		b.checkSockets(all)
		w.notBefore = time.Now().Add(50 * time.Since(began))
	}
}

func (b *Bubble) checkSockets(all []goroutine) {
	if g := find(all, goroutine.onSocket); g != nil {
		b.escape("a goroutine waited on a real socket" + g.where())
	}
}
