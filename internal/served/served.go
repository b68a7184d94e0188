// Package served is what a run and a mock know of the servers that a test runs. It does not depend on package testing.
package served

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/streamslo/streamslo/internal/record"
)

// A Server is one that a test runs itself.
type Server struct {
	// Handler is nil for a listener, and IsMock says that it is the mock itself.
	Handler http.Handler
	IsMock  bool
	// Dial connects to it, unless addr is that of another of the test's servers.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	Host *record.Host
	// Runs counts those that have been made on it.
	Runs atomic.Uint64
}

// A Ref is embedded in an endpoint, which then leads to its Server and has no exported field for that.
type Ref struct{ server *Server }

func (r *Ref) ref() *Ref { return r }

type endpoint interface{ ref() *Ref }

// By returns the server behind e, or nil if the test does not run it.
func By(e endpoint) *Server { return e.ref().server }

// Set puts s behind e.
func Set(e endpoint, s *Server) { e.ref().server = s }

type turnKey struct{}

// WithTurns returns a context that carries pass, which holds its caller back until all else at
// this instant has happened. Callers with lower numbers go first.
func WithTurns(ctx context.Context, pass func(number int)) context.Context {
	return context.WithValue(ctx, turnKey{}, pass)
}

// WaitTurn calls the function that ctx carries, if there is one.
func WaitTurn(ctx context.Context, number int) {
	if pass, ok := ctx.Value(turnKey{}).(func(int)); ok {
		pass(number)
	}
}
