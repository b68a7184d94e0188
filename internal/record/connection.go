package record

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
)

// A call is tied by its connection where it can be. The context of a user's request, and then that of each handler,
// has a hook that tags any connection which a client takes under it. The server at the other end takes the tag.

// A link says on whose behalf a client or a handler works.
type link struct {
	run     *Run
	request *Request // nil if it is not known
	// doubtful says that the request is only the likeliest of a connection's streams.
	doubtful bool
	// relayed is the call of a meter that this is on the way of. before says that the meter made this very request.
	relayed *Call
	before  bool

	// For a handler: where and when its request arrived, and whether a model has begun to answer it.
	host    *Host
	arrival moment
	begun   atomic.Bool
}

type linkKey struct{}

// attach returns a context under which requests are made on l's behalf.
func (l *link) attach(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, linkKey{}, l), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { l.run.tag(keyOf(info.Conn.LocalAddr(), info.Conn.RemoteAddr()), l) },
	})
}

// keyOf is the same at both ends of a connection.
func keyOf(client, server net.Addr) any {
	if tcp, ok := server.(*net.TCPAddr); ok && tcp.Port == 0 {
		return client // in memory all clients have one address, but each has its own copy
	}
	return fmt.Sprint(client, server)
}

// tags are those of the requests that are on their way over one connection.
type tags struct {
	links []*link
	// lost counts the requests whose tags could not be told apart.
	lost int
}

func (run *Run) tag(key any, l *link) {
	run.mu.Lock()
	defer run.mu.Unlock()
	t := run.tags[key]
	t.links = append(t.links, l)
	run.tags[key] = t
}

// untag returns the tag of the request that has just arrived, or nil. Streams that share a connection arrive in any order.
func (run *Run) untag(key any, shared bool) *link {
	run.mu.Lock()
	defer run.mu.Unlock()
	t := run.tags[key]
	delete(run.tags, key)
	last := len(t.links) - 1
	if shared && (t.lost > 0 || slices.ContainsFunc(t.links, func(l *link) bool { return l.request != t.links[0].request })) {
		run.tags[key] = tags{lost: t.lost + last}
		return nil
	}
	if last < 0 {
		return nil
	}
	if shared && last > 0 {
		run.tags[key] = tags{links: t.links[:last]}
	}
	return t.links[last]
}

// An accepted is a connection, at its server.
type accepted struct {
	host *Host
	key  any
}

type acceptedKey struct{}

// listened has the connections of servers whose contexts are not ours to make, by their own copy of their address.
var listened sync.Map

// ConnContext is for the field of that name in h's http.Server.
func (h *Host) ConnContext(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, acceptedKey{}, accepted{h, keyOf(c.RemoteAddr(), c.LocalAddr())})
}

// Accept lets a mock find h behind a server of the user's own, until forget is called.
func (h *Host) Accept(c net.Conn) (forget func()) {
	addr := c.LocalAddr()
	listened.Store(addr, accepted{h, keyOf(c.RemoteAddr(), addr)})
	return func() { listened.Delete(addr) }
}

func acceptedOf(ctx context.Context) accepted {
	a, ok := ctx.Value(acceptedKey{}).(accepted)
	if !ok {
		found, _ := listened.Load(ctx.Value(http.LocalAddrContextKey))
		a, _ = found.(accepted)
	}
	return a
}

// HostOf returns the server at which r arrived, or nil if that is not a test's.
func HostOf(r *http.Request) *Host { return acceptedOf(r.Context()).host }

// linkOf returns r's link, or nil if no run is recording it.
func linkOf(r *http.Request) *link {
	if l, ok := r.Context().Value(linkKey{}).(*link); ok {
		return l
	}
	a := acceptedOf(r.Context())
	if a.host == nil {
		return nil
	}
	if r.Method == http.MethodPost {
		a.host.Reached.Store(true)
	}
	runs, shared := a.host.Log.recording(), r.ProtoMajor > 1
	if len(runs) == 0 {
		return nil
	}
	l := &link{run: runs[0], host: a.host, arrival: now()}
	for _, run := range runs {
		if from := run.untag(a.key, shared); from != nil {
			l.run, l.request, l.doubtful = run, from.request, from.doubtful || shared
			l.relayed, l.before = from.relayed, from.relayed != nil && from.begun.Load()
			break
		}
	}
	return l
}

// runs lists those that may have an interest in a call under l.
func (l *link) runs() []*Run {
	if l.host == nil {
		return []*Run{l.run}
	}
	return l.host.Log.recording()
}

// atTarget reports whether l is that of a user, or of the handler that the user asked.
func (l *link) atTarget() bool {
	return l.host == nil || slices.ContainsFunc(l.runs(), func(run *Run) bool { return run.target == l.host })
}
