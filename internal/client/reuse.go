package client

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A connection that the server had already closed fails within a round trip.
	promptly = time.Second
	// No server's idle timeout is much shorter than this.
	longIdle = 2 * time.Second
	// After this many stale connections and no good one, the client stops reusing them.
	staleLimit = 3
)

// reuse learns whether a server keeps connections alive after a stream. llama.cpp says that it
// does and then closes them, so a request can be lost that it never saw. On the wire that looks
// like a server dropping a request, which must count as a failure. So such a request is sent again
// only while no reuse has worked, and is held as a suspect in case one later does.
type reuse struct {
	works, off atomic.Bool

	mu       sync.Mutex
	carried  map[net.Conn]bool // the connections that have carried a reply, until reuse is known to work
	suspects int
}

// replied notes that a response began on t's connection.
func (r *reuse) replied(t *trace, resp *http.Response) {
	if strings.HasPrefix(resp.Header.Get("Server"), "llama.cpp") {
		r.off.Store(true)
	}
	if r.works.Load() || r.off.Load() || resp.Close || resp.StatusCode/100 != 2 {
		return
	}
	conn := t.snapshot().conn
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case conn == nil:
	case r.carried[conn]:
		r.works.Store(true)
		r.carried = nil
	case r.carried == nil:
		r.carried = map[net.Conn]bool{conn: true}
	default:
		r.carried[conn] = true
	}
}

// stale reports whether err means that the connection was dead before the request, and whether that is a guess.
func (r *reuse) stale(t *trace, err error, virtual bool) (stale, suspect bool) {
	s := t.snapshot()
	switch {
	case !s.reused || s.answered || time.Since(s.gotConn) > promptly:
		return false, false
	case strings.Contains(err.Error(), "server closed idle connection"): // net/http does not export it
		return true, false
	case virtual: // a pipe never loses a request
		return false, false
	case r.off.Load() || s.idle >= longIdle:
		return true, false
	case r.works.Load():
		return false, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.suspects++; r.suspects >= staleLimit {
		r.off.Store(true)
	}
	return true, true
}

// KeepsAlive reports whether the server has served a second request on one connection.
// If so, requests whose Outcome was Suspect had been dropped by it.
func (c *Client) KeepsAlive() bool { return c.reuse.works.Load() }
