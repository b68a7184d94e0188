package perftest

import (
	"context"
	"net"
	"net/http"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/testnet"
)

// Serve serves h until the test ends, and returns its endpoint: in memory and virtual time
// under [Simulated], and otherwise on loopback. Its Model is "mock".
//
// A handler calls another served endpoint through that endpoint's Client or DialContext, or after [Intercept].
// Under Simulated, any endpoint's Client reaches all the others.
func Serve(t testing.TB, h http.Handler) Endpoint {
	t.Helper()
	if h == nil {
		t.Fatal("Serve has a nil handler: give one such as mockserver.New(mockserver.Config{})")
		return Endpoint{}
	}
	addr, err := testnet.Of(t).Serve(t, h)
	if err != nil {
		t.Fatalf("Serve cannot listen on loopback: %v", err)
		return Endpoint{}
	}
	e := endpointAt(t, addr)
	e.origin.IsMock = reflect.TypeOf(h).String() == "*mockserver.Server" // by name, so that only those who use the mock link it
	return e
}

// Listen is [Serve] for a server that is not an http.Handler, such as one for fasthttp or gRPC. Give the listener
// to that server, and stop it with t.Cleanup. A [Backend] reaches it through [Endpoint.DialContext].
func Listen(t testing.TB) (net.Listener, Endpoint) {
	t.Helper()
	l, err := testnet.Of(t).Listen(t)
	if err != nil {
		t.Fatalf("Listen cannot listen on loopback: %v", err)
		return nil, Endpoint{}
	}
	return l, endpointAt(t, l.Addr())
}

func endpointAt(t testing.TB, addr net.Addr) Endpoint {
	n := testnet.Of(t)
	return Endpoint{
		URL: "http://" + addr.String(), Model: "mock", Client: n.Client(t),
		origin: gate.Origin{ServedRuns: new(atomic.Uint64), Scene: &n.Scene}, network: n,
	}
}

// DialContext opens a plain connection to the endpoint, on either clock. Give it to a client that builds its own transport.
// It ignores addr, so that the client can keep its usual host name, unless that is the address of another served endpoint.
func (e Endpoint) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	u, err := e.internal().ParseURL()
	switch {
	case err != nil:
		return nil, err
	case e.network == nil:
		return new(net.Dialer).DialContext(ctx, network, client.HostPort(u))
	case !e.network.Has(addr):
		addr = u.Host
	}
	return e.network.Dial(ctx, network, addr)
}

// Intercept makes http.DefaultTransport take host to e until the test ends, under both http and https. An SDK that
// uses the default transport then reaches a mock under its provider's name. host may have a port.
// e comes from [Serve], [Listen] or [Meter].
//
// While it is on, every other host is refused by name, except for loopback on the real clock. Call it before the service
// builds its client, as some SDKs copy the transport then. Like t.Setenv, it cannot be used in a parallel test.
func Intercept(t testing.TB, host string, e Endpoint) {
	t.Helper()
	n := testnet.Of(t)
	u, err := e.internal().ParseURL()
	if err != nil || !n.Has(u.Host) {
		t.Fatal("Intercept needs an endpoint that Serve, Listen or Meter made on this clock: for a live one, give it perftest.Meter(t, e)")
	} else if err := n.Intercept(t, host, u.Host); err != nil {
		t.Fatalf("Intercept: %v", err)
	}
}
