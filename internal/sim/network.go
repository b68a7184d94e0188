package sim

import (
	"context"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/served"
)

// listen opens a listener that is closed when the test ends. buffer is how many bytes a connection in memory holds.
func (s *State) listen(t testing.TB, buffer int) (net.Listener, error) {
	if s.virtual {
		return s.memory.Listen(buffer), nil
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		s.loopback.Store(l.Addr().String(), true)
		t.Cleanup(func() { s.loopback.Delete(l.Addr().String()) })
	}
	return l, err
}

// Has reports whether addr is that of a listener which the test can reach.
func (s *State) Has(addr string) bool {
	if s.virtual {
		return s.memory.Has(addr)
	}
	return slices.ContainsFunc(running(), func(other *State) bool {
		_, listening := other.loopback.Load(addr)
		return listening
	})
}

// dial connects to addr, on the test's clock.
func (s *State) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if s.virtual {
		return s.memory.Dial(ctx, network, addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// Server describes the test's own server at addr.
func (s *State) Server(addr string) *served.Server {
	return &served.Server{Log: &s.Log, Dial: func(ctx context.Context, network, to string) (net.Conn, error) {
		if !s.Has(to) {
			to = addr
		}
		return s.dial(ctx, network, to)
	}}
}

// Unreached counts the listeners in memory that nothing has connected to.
func (s *State) Unreached() int { return s.memory.Unreached() }

// socketBuffer lets both ends of a connection write at once, as protocols other than HTTP/1 do.
const socketBuffer = 64 << 10

// Listen returns a listener for a server of the user's own. It and its connections are closed when the test ends.
func (s *State) Listen(t testing.TB) (net.Listener, error) {
	inner, err := s.listen(t, socketBuffer)
	if err != nil {
		return nil, err
	}
	if s.virtual {
		emptyPools()
		t.Cleanup(emptyPools)
	}
	l := &trackingListener{Listener: inner, open: map[net.Conn]bool{}}
	t.Cleanup(func() {
		l.closeAll()
		s.letGoroutinesEnd(time.Minute) // fasthttp's janitor sleeps for 10s before it sees that its server has stopped
	})
	return l, nil
}

// emptyPools keeps a timer in a [sync.Pool], such as fasthttp's, from crossing a bubble's edge, which is fatal.
// A pool forgets an item at the second collection. That is too slow to do for every simulation, and net/http does not need it.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

// letGoroutinesEnd passes some virtual time, which stops when the test has ended.
func (s *State) letGoroutinesEnd(d time.Duration) {
	if s.virtual {
		time.Sleep(d)
	}
}

type trackingListener struct {
	net.Listener
	mu   sync.Mutex
	open map[net.Conn]bool
}

func (l *trackingListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[c] = true
	return &trackedConn{c, l}, nil
}

func (l *trackingListener) closeAll() {
	_ = l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.open {
		_ = c.Close()
	}
}

type trackedConn struct {
	net.Conn
	listener *trackingListener
}

func (c *trackedConn) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.open, c.Conn)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
