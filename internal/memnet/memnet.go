// Package memnet is a network in memory, so that real net/http can run in virtual time.
package memnet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
)

// A Network joins listeners and dialers. Its addresses are on loopback with port 0, so code that
// dials one for real is refused at once, with no name looked up. The zero Network is empty.
type Network struct {
	// Stray, if set, is told of a dial to an address that is not in the network.
	Stray func(addr string)

	mu        sync.Mutex
	listeners map[string]*Listener
}

// Listen adds a listener at the next free address. Its connections hold up to buffer bytes each way that are not read yet.
func (n *Network) Listen(buffer int) *Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := len(n.listeners) + 1
	l := &Listener{
		addr:  net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, byte(i >> 8), byte(i)}), 0)),
		conns: make(chan net.Conn), closed: make(chan struct{}), buffer: buffer,
	}
	if n.listeners == nil {
		n.listeners = map[string]*Listener{}
	}
	n.listeners[l.addr.String()] = l
	return l
}

// Has reports whether a listener was made at addr.
func (n *Network) Has(addr string) bool { return n.find(addr) != nil }

func (n *Network) find(addr string) *Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.listeners[addr]
}

// Dial has the signature of [net.Dialer.DialContext].
func (n *Network) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	l := n.find(addr)
	if l == nil {
		if n.Stray != nil {
			n.Stray(addr)
		}
		return nil, fmt.Errorf("dial %s: not an endpoint from perftest.Serve in this simulation", addr)
	}
	// Each connection has its own copies, by which its two ends know each other.
	near, far := pipe(new(clientAddr), new(*l.addr), l.buffer)
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, fmt.Errorf("dial %s: %w", addr, net.ErrClosed)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// One address for every client: a counter would depend on the order of dials.
var clientAddr = net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

// A Listener is a [net.Listener] in a Network.
type Listener struct {
	addr   *net.TCPAddr
	buffer int
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// Accept waits for a dial.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close refuses further dials.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr is the address to dial.
func (l *Listener) Addr() net.Addr { return l.addr }
