// Package record holds both sides of a run on a service: what its users asked and got, and its calls to the
// test's other servers. It ties each call to its request, and finds the failures that a service concealed.
package record

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A Log knows the servers of one test, and the runs that are recording them. The zero Log is ready.
type Log struct {
	mu      sync.Mutex
	hosts   []*Host
	runs    []*Run // replaced, and never changed
	refused string
}

type logKey struct{}

// WithLog returns a context that carries l.
func WithLog(ctx context.Context, l *Log) context.Context { return context.WithValue(ctx, logKey{}, l) }

// LogOf returns the Log that ctx carries, or nil.
func LogOf(ctx context.Context) *Log {
	l, _ := ctx.Value(logKey{}).(*Log)
	return l
}

// NewHost adds a server.
func (l *Log) NewHost() *Host {
	h := &Host{Log: l}
	l.update(func() { l.hosts = append(l.hosts, h) })
	return h
}

// Hosts lists the servers.
func (l *Log) Hosts() (hosts []*Host) {
	l.update(func() { hosts = slices.Clip(l.hosts) })
	return hosts
}

// Refuse notes an address that could not be reached.
func (l *Log) Refuse(addr string) { l.update(func() { l.refused = addr }) }

// TakeRefused returns an address that was refused since it was last called, or "".
func (l *Log) TakeRefused() (addr string) {
	l.update(func() { addr, l.refused = l.refused, "" })
	return addr
}

func (l *Log) recording() (runs []*Run) {
	l.update(func() { runs = l.runs })
	return runs
}

func (l *Log) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// A Host is one server of a test.
type Host struct {
	Log *Log
	// Model says that it is known to be one, and Reached that it has ever been called or measured.
	Model, Reached atomic.Bool
	// Payer is that of the run which has it among its upstreams, or nil.
	Payer atomic.Pointer[Payer]
}

// A Payer keeps the budgets for a host's calls.
type Payer interface {
	// Admit reserves a call to a mock, which knows its tokens beforehand.
	Admit(c *Reporter, h *Host, model string, input, output int) error
}
