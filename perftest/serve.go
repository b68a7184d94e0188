package perftest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/memnet"
	"github.com/streamslo/streamslo/internal/turn"
)

// Serve serves h until the test ends, and returns its endpoint: in memory and virtual time
// under [Simulated], and otherwise on loopback. Its Model is "mock".
//
// A handler that calls another served endpoint must do so through that endpoint's Client.
// Under Simulated, any endpoint's Client reaches all the others.
func Serve(t testing.TB, h http.Handler) Endpoint {
	t.Helper()
	if h == nil {
		t.Fatal("Serve has a nil handler: give one such as mockserver.New(mockserver.Config{})")
		return Endpoint{}
	}
	var handling atomic.Int64
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handling.Add(1)
		defer handling.Add(-1)
		if r.Body != http.NoBody {
			r = new(*r)
			r.Body = &endedBody{ReadCloser: r.Body}
		}
		h.ServeHTTP(w, r)
	})}
	transport := &http.Transport{MaxIdleConnsPerHost: 1 << 20}

	var listener net.Listener
	patience, virtual := time.Second, bubble.Inside()
	if virtual {
		w := worldOf(t)
		listener, transport.DialContext, patience = w.network.Listen(), w.network.Dial, time.Hour
		if w.bubble != nil {
			server.BaseContext = func(net.Listener) context.Context {
				return turn.With(w.bubble.Guard(context.Background()), w.turnstile.Pass)
			}
		}
	} else {
		var err error
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatalf("Serve cannot listen on loopback: %v", err)
			return Endpoint{}
		}
	}

	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends when the cleanup closes it
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
		for wait := time.Millisecond; handling.Load() > 0 && wait < patience; wait *= 2 {
			time.Sleep(wait)
		}
		transport.CloseIdleConnections()
		if virtual {
			time.Sleep(time.Second) // net/http lingers for 500ms after an unread body
		}
	})
	return Endpoint{
		URL: "http://" + listener.Addr().String(), Model: "mock", Client: &http.Client{Transport: transport},
		origin: gate.Origin{ServedRuns: new(atomic.Uint64)},
	}
}

// An endedBody stays at its end. net/http closes a request's body when the reply begins, and a proxy's
// transport reads once more after the last byte. With an upstream that answers at once, that is a race.
type endedBody struct {
	io.ReadCloser
	ended bool
}

func (b *endedBody) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

// A world is the network of one bubble.
type world struct {
	network   memnet.Network
	turnstile bubble.Turnstile
	bubble    *bubble.Bubble // nil in a bubble that the user made
}

// worlds is keyed by the test's context, which is the same however its T is wrapped.
var worlds sync.Map

func worldOf(t testing.TB) *world {
	key := t.Context()
	w, known := worlds.LoadOrStore(key, new(world))
	if !known {
		t.Cleanup(func() { worlds.Delete(key) })
	}
	return w.(*world)
}
