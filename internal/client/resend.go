package client

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
)

// A ResendCause is why a request was sent again.
type ResendCause int

// The causes.
const (
	DeadConnection ResendCause = iota // the server had closed a reused connection
	RefusedLimit                      // it refused max_tokens by name
	RefusedHeaders                    // it refused a request with the key in two headers
	RefusedStream                     // it turned an HTTP/2 stream away, and net/http tried again
	resendCauses
)

// ResentFor reports whether any request has had to be sent again for this cause.
func (c *HTTP) ResentFor(cause ResendCause) bool { return c.resent[cause].Load() }

// watchRetries makes net/http's own retries of an HTTP/2 request show in t, and asks mayResend before each.
func (c *HTTP) watchRetries(req *http.Request, t *trace, mayResend func() bool) {
	getBody := req.GetBody
	req.GetBody = func() (io.ReadCloser, error) {
		if s := t.snapshot(); s.wrote && !s.answered && c.isHTTP2(s) {
			if !mayResend() {
				return nil, errors.New("the server refused the stream, and the budget allows no second attempt")
			}
			c.resent[RefusedStream].Store(true)
			t.update(func() { t.wrote, t.retried = false, true })
		}
		return getBody()
	}
}

func (c *HTTP) isHTTP2(s connInfo) bool {
	if conn, ok := s.conn.(*tls.Conn); ok {
		return conn.ConnectionState().NegotiatedProtocol == "h2"
	}
	if c.conns == nil {
		return false
	}
	p := c.conns.transport.Protocols
	return p != nil && p.UnencryptedHTTP2() && !p.HTTP1()
}

// streamReset has the fields of HTTP/2's stream error. net/http does not export that type, but converts it to any like it.
type streamReset struct {
	StreamID, Code uint32
	Cause          error
}

func (streamReset) Error() string { return "stream reset" }
