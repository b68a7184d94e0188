package record

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// Serve passes r to next on behalf of its user. If next is neither the service nor a model, it notes the call by its path.
func Serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	l := linkOf(r)
	if l == nil {
		next.ServeHTTP(w, r)
		return
	}
	r = r.WithContext(l.attach(r.Context()))
	if l.atTarget() || l.relayed != nil {
		next.ServeHTTP(w, r)
		return
	}
	var body bodyStart
	if r.Body != http.NoBody && l.request == nil {
		body.ReadCloser, r.Body = r.Body, &body
	}
	reply, returned := &statusWriter{ResponseWriter: w}, false
	defer func() {
		if !l.begun.Load() {
			l.noteOther(r, body.read, Reply{Status: reply.status, Failed: !returned})
		}
	}()
	next.ServeHTTP(reply, r)
	returned = true
}

func (l *link) noteOther(r *http.Request, body []byte, reply Reply) {
	asked := Asked{Kind: metrics.CallOther, Path: pattern(r.URL.Path), Prompt: func() []string {
		return slices.Concat(append(slices.Collect(maps.Values(r.URL.Query())), Strings(body), []string{r.URL.Path})...)
	}}
	if l.host.Model.Load() && r.Method == http.MethodPost && reply.Status >= 400 { // as for a wrong path
		asked.Kind = metrics.CallReply
	}
	c := l.begin(asked, l.arrival)
	c.Note(func(to *Reply) { *to = reply })
	c.End()
}

var routeName = regexp.MustCompile(`^([A-Za-z_.][\w.:-]{0,31})?$`)

// pattern leaves out the parts of a path that look like data, as they may be a user's text.
func pattern(path string) string {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if !routeName.MatchString(part) {
			parts[i] = "*"
		}
	}
	return strings.Join(parts, "/")
}

// Strings lists the texts in a JSON body. Any other body is one text.
func Strings(body []byte) (all []string) {
	if !json.Valid(body) {
		return []string{string(body)}
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	for token, err := dec.Token(); err == nil; token, err = dec.Token() {
		if s, ok := token.(string); ok {
			all = append(all, s)
		}
	}
	return all
}

// A bodyStart keeps the first of what a handler reads.
type bodyStart struct {
	io.ReadCloser
	read []byte
}

func (b *bodyStart) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read = append(b.read, p[:min(n, 1<<20-len(b.read))]...)
	return n, err
}

// A statusWriter notes a reply's status. It has the optional methods that handlers assert.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *statusWriter) Flush() { _ = w.FlushError() }

func (w *statusWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *statusWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *statusWriter) CloseNotify() <-chan bool {
	return w.ResponseWriter.(interface{ CloseNotify() <-chan bool }).CloseNotify()
}
