// Package interrupt turns Ctrl-C and SIGTERM into the end of a context, so that a run can write what it has.
// Its state is global, as signals are. Do not use it inside a synctest bubble, except for [Err].
package interrupt

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// echo is how soon a signal can repeat without being a second one: timeout(1) signals a process and then its group.
const echo = 20 * time.Millisecond

type firstSignal struct {
	err error
	at  time.Time
}

var (
	first         atomic.Pointer[firstSignal]
	stopped, stop = context.WithCancel(context.Background())
)

// Err says which signal told the process to stop, or is nil if none was caught.
func Err() error {
	if s := first.Load(); s != nil {
		return s.err
	}
	return nil
}

// Context returns a context that also ends, with [Err] as its cause, once a signal has been caught. It catches none itself.
func Context(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if err := Err(); err != nil {
		cancel(err)
	}
	forget := context.AfterFunc(stopped, func() { cancel(Err()) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

// Catch handles the signals until release is called. The first ends every [Context], and a second the process.
func Catch() (release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	seen := Err() != nil // by each catcher for itself, as parallel tests all hear of the first signal
	var watching sync.WaitGroup
	watching.Go(func() {
		for s := range signals {
			name, status := "SIGTERM", 143
			if s == os.Interrupt {
				name, status = "Ctrl-C", 130
			}
			first.CompareAndSwap(nil, &firstSignal{fmt.Errorf("the process was told to stop (%s)", name), time.Now()})
			if seen && time.Since(first.Load().at) > echo {
				os.Exit(status)
			}
			seen = true
			stop()
		}
	})
	return func() {
		signal.Stop(signals)
		close(signals)
		watching.Wait()
	}
}
