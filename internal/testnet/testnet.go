// Package testnet is the network of one test: in memory under virtual time, and otherwise loopback.
package testnet

import (
	"context"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/memnet"
	"github.com/streamslo/streamslo/internal/scene"
)

// A DialFunc has the signature of [net.Dialer.DialContext].
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// A Network joins the servers of one test.
type Network struct {
	Scene     scene.Scene
	Memory    memnet.Network
	Turnstile bubble.Turnstile
	// Bubble is nil on the real clock, and in a bubble that the user made.
	Bubble *bubble.Bubble

	virtual     bool
	intercepted *interceptor
}

// networks is keyed by the test's context, which is the same however its T is wrapped.
var networks sync.Map

// Of returns t's network.
func Of(t testing.TB) *Network {
	key, fresh := t.Context(), &Network{virtual: bubble.Inside()}
	fresh.Memory.Stray = fresh.Scene.Refuse
	n, known := networks.LoadOrStore(key, fresh)
	if !known {
		t.Cleanup(func() { networks.Delete(key) })
	}
	return n.(*Network)
}

// loopback holds the addresses at which tests are listening on the real clock.
var loopback sync.Map

// listen opens a listener that is closed when the test ends. buffer is how many bytes a connection in memory holds.
func (n *Network) listen(t testing.TB, buffer int) (net.Listener, error) {
	if n.virtual {
		return n.Memory.Listen(buffer), nil
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		loopback.Store(l.Addr().String(), l)
		t.Cleanup(func() { loopback.CompareAndDelete(l.Addr().String(), l) })
	}
	return l, err
}

// Has reports whether addr is that of a listener which this network can reach.
func (n *Network) Has(addr string) bool {
	_, listening := loopback.Load(addr)
	return n.Memory.Has(addr) || listening && !n.virtual
}

// Dial connects to addr, on this network's clock.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if n.virtual {
		return n.Memory.Dial(ctx, network, addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// socketBuffer lets both ends of a connection write at once, as protocols other than HTTP/1 do.
const socketBuffer = 64 << 10

// Listen returns a listener for a server of the user's own. It and its connections are closed when the test ends.
func (n *Network) Listen(t testing.TB) (net.Listener, error) {
	inner, err := n.listen(t, socketBuffer)
	if err != nil {
		return nil, err
	}
	if n.virtual {
		emptyPools()
		t.Cleanup(emptyPools)
	}
	l := &trackingListener{Listener: inner, open: map[net.Conn]bool{}}
	t.Cleanup(func() {
		l.closeAll()
		n.letGoroutinesEnd(time.Minute) // fasthttp's janitor sleeps for 10s before it sees that its server has stopped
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
func (n *Network) letGoroutinesEnd(d time.Duration) {
	if n.virtual {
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
