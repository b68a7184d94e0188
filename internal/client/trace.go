package client

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"sync"
	"time"
)

// A trace follows one attempt's connection. Dials report from goroutines that may outlive the request.
type trace struct {
	mu sync.Mutex
	connInfo
}

type connInfo struct {
	conn             net.Conn
	reused, answered bool
	wrote            bool // the request's headers were sent
	retried          bool // net/http sent the request again
	spare            bool // the connection was opened ahead
	getConn, gotConn time.Time
	dns, tcp, tls    phase
}

type phase struct {
	began time.Time
	took  time.Duration
}

func (t *trace) snapshot() connInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.connInfo
}

func (t *trace) update(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

func (t *trace) begin(p *phase) {
	t.update(func() {
		if p.began.IsZero() {
			p.began = time.Now()
		}
	})
}

// end ignores a dial that lost the race to a connection freed by another request.
func (t *trace) end(p *phase) {
	t.update(func() {
		if t.gotConn.IsZero() && !p.began.IsZero() && !t.spare {
			p.took = time.Since(p.began)
		}
	})
}

type traceKey struct{}

// gotSpare tells the request behind a dial that the handshake which net/http is about to report is long done.
func gotSpare(ctx context.Context) {
	if t, ok := ctx.Value(traceKey{}).(*trace); ok {
		t.update(func() { t.spare = true })
	}
}

func (t *trace) attach(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, traceKey{}, t), &httptrace.ClientTrace{
		GetConn:           func(string) { t.update(func() { t.connInfo = connInfo{getConn: time.Now(), retried: t.retried} }) },
		DNSStart:          func(httptrace.DNSStartInfo) { t.begin(&t.dns) },
		DNSDone:           func(httptrace.DNSDoneInfo) { t.end(&t.dns) },
		ConnectStart:      func(_, _ string) { t.begin(&t.tcp) },
		ConnectDone:       func(_, _ string, _ error) { t.end(&t.tcp) },
		TLSHandshakeStart: func() { t.begin(&t.tls) },
		TLSHandshakeDone:  func(tls.ConnectionState, error) { t.end(&t.tls) },
		GotConn: func(info httptrace.GotConnInfo) {
			t.update(func() { t.gotConn, t.conn, t.reused = time.Now(), info.Conn, info.Reused })
		},
		WroteHeaders:         func() { t.update(func() { t.wrote = true }) },
		GotFirstResponseByte: func() { t.update(func() { t.answered = true }) },
	})
}
