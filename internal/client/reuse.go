package client

import (
	"errors"
	"net/http"
	"strings"
	"time"
)

// A connection that the server had already closed fails within a round trip.
const deadWithin = time.Second

// clientFor returns the client for req: once reuse is off, one that uses each connection once.
func (c *HTTP) clientFor(req *http.Request) *http.Client {
	req.Close = c.noReuse.Load()
	if req.Close && c.conns != nil {
		return c.conns.singleUse
	}
	return c.http
}

// detectLlamaCpp turns reuse off for llama.cpp, which advertises keep-alive and then closes after every stream.
func (c *HTTP) detectLlamaCpp(resp *http.Response) {
	if c.cfg.Redial && strings.HasPrefix(resp.Header.Get("Server"), "llama.cpp") {
		c.noReuse.Store(true)
	}
}

// metDeadConnection reports whether a failed attempt met a reused connection that was dead, and should be made again.
// That looks the same as a server dropping the request, so reuse ends here and later deaths are failures.
func (c *HTTP) metDeadConnection(s connInfo, err error) bool {
	_, reset := errors.AsType[streamReset](err) // the connection lives on, and the server chose to drop this request
	dead := c.cfg.Redial && !reset && s.reused && !s.answered && time.Since(s.gotConn) <= deadWithin
	if dead {
		c.resent[DeadConnection].Store(true)
		c.noReuse.Store(true)
	}
	return dead
}
