package testnet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"
)

// An interceptor dials for the transport that stands in for http.DefaultTransport during one test.
type interceptor struct {
	network *Network
	// outer is that of a test above, on the real clock, or nil.
	outer  *interceptor
	routes sync.Map // from "host" or "host:port" to a listener's address
}

var interceptors Scope[*interceptor]

// Intercept takes http.DefaultTransport's connections to host to the listener at addr, until the test ends.
func (n *Network) Intercept(t testing.TB, host, addr string) error {
	name, err := routeName(host)
	if err != nil {
		return err
	}
	if n.intercepted == nil {
		if err := denyParallel(t); err != nil {
			return err
		}
		n.intercepted = &interceptor{network: n}
		if !n.virtual {
			if above := interceptors.Values(t); len(above) > 0 {
				n.intercepted.outer = above[len(above)-1]
			}
			interceptors.Add(t, n.intercepted)
		}

		// Some SDKs clone the default transport, which keeps these dialers. A connection
		// from DialTLSContext need not speak TLS, so an https address needs no certificate.
		transport := &http.Transport{DialContext: n.intercepted.dial, DialTLSContext: n.intercepted.dialTLS, MaxIdleConnsPerHost: 1 << 20, IdleConnTimeout: 90 * time.Second}
		was := http.DefaultTransport
		http.DefaultTransport = transport
		restore := sync.OnceFunc(func() { http.DefaultTransport = was })
		t.Cleanup(func() {
			restore()
			transport.CloseIdleConnections()
		})
		if n.Bubble != nil {
			n.Bubble.AfterRun(restore) // or the next test would dial into a simulation that hung, which is fatal
		}
	}
	if earlier, taken := n.intercepted.routes.LoadOrStore(name, addr); taken && earlier != addr {
		return fmt.Errorf("%s already leads to another endpoint in this test: intercept it once, or build each stack in a subtest or a Simulated of its own", name)
	}
	return nil
}

// routeName checks a host with an optional port, and spells it as dial will.
func routeName(host string) (string, error) {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		name = strings.Trim(host, "[]")
	}
	if name == "" || strings.ContainsAny(host, "/@?# ") {
		return "", errors.New(`the host is not a name with an optional port: give one such as "llm.example.com" or "localhost:8000", with no scheme or path`)
	}
	if name = strings.ToLower(strings.TrimSuffix(name, ".")); port != "" {
		return net.JoinHostPort(name, port), nil
	}
	return name, nil
}

// denyParallel borrows the check that Setenv makes, as the default transport is just as global.
func denyParallel(t testing.TB) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it replaces http.DefaultTransport, which all tests share: remove t.Parallel from this test and those above it")
		}
	}()
	t.Setenv("STREAMSLO_INTERCEPT", "1")
	return nil
}

// route returns the listener that addr leads to, or "".
func (i *interceptor) route(addr string) string {
	withPort, _ := routeName(addr)
	host, _, _ := net.SplitHostPort(withPort)
	for ; i != nil; i = i.outer {
		for _, name := range []string{withPort, host} {
			if to, ok := i.routes.Load(name); ok {
				return to.(string)
			}
		}
	}
	return ""
}

func (i *interceptor) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n := i.network
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	if to := i.route(addr); to != "" {
		return n.Dial(ctx, network, to)
	} else if n.Has(addr) || !n.virtual && (strings.EqualFold(host, "localhost") || ip.IsLoopback()) {
		return n.Dial(ctx, network, addr)
	}
	n.Scene.Refuse(addr)
	return nil, fmt.Errorf("%s is refused while perftest.Intercept is on: to reach it, intercept %q too", addr, host)
}

func (i *interceptor) dialTLS(ctx context.Context, network, addr string) (net.Conn, error) {
	c, err := i.dial(ctx, network, addr)
	if err != nil || i.route(addr) != "" {
		return c, err
	}
	host, _, _ := net.SplitHostPort(addr)
	return tls.Client(c, &tls.Config{ServerName: host}), nil // a server on loopback that really speaks TLS
}
