package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Part is a piece of the mean TTFT.
type Part struct {
	Name string
	// Within names the Part that this one details. The Parts without it add up to the mean TTFT.
	Within string
	Mean   time.Duration
	// Unknown says that there is no figure, and Note why not.
	Unknown bool
	// Clock is "client", "virtual", "server", or for a remainder "client - server" or "virtual - server".
	Clock string
	Note  string
}

const (
	connection  = "Connection"
	waiting     = "Waiting for the server"
	serverClock = "server"
)

// Breakdown says where the mean TTFT went. It is nil if no request has a TTFT.
func Breakdown(r *metrics.Result) []Part {
	ttft, err := measure.TTFT.Stat(measure.Mean).Of(r)
	if err != nil {
		return nil
	}
	var all, timed sums
	for i := range r.Requests {
		q := &r.Requests[i]
		if _, ok := q.TTFT(); ok {
			all.add(q)
			if q.Server.Queue > 0 || q.Server.Prefill > 0 {
				timed.add(q)
			}
		}
	}
	clock := "client"
	if r.Virtual {
		clock = "virtual"
	}
	parts := []Part{
		{Name: "In-flight cap", Mean: all.mean(all.capWait), Clock: clock},
		{Name: "Send lag", Mean: all.mean(all.lag), Clock: clock},
		{Name: connection, Mean: all.mean(all.connect), Clock: clock},
	}
	// The wait takes the others' rounding, so that the four add up exactly.
	wait := time.Duration(ttft.X) - parts[0].Mean - parts[1].Mean - parts[2].Mean
	if wait < -rounding || parts[1].Mean < -rounding {
		return nil
	}
	wait = max(wait, 0)
	for _, p := range []Part{{Name: "DNS", Mean: all.mean(all.dns)}, {Name: "TCP", Mean: all.mean(all.tcp)}, {Name: "TLS", Mean: all.mean(all.tls)}} {
		p.Within, p.Clock = connection, clock
		if p.Mean > 0 {
			parts = append(parts, p)
		}
	}
	parts = append(parts, Part{Name: waiting, Mean: wait, Clock: clock})
	if measure.HasTies(r) {
		pieces, _ := measure.Pieces(r, measure.TTFT.Stat(measure.Mean), func(float64) bool { return true })
		for _, p := range slices.DeleteFunc(pieces, func(p measure.Piece) bool { return p.Key.OfGenerator() }) {
			parts = append(parts, Part{Name: p.Key.String(), Within: waiting, Mean: time.Duration(math.Round(p.X)), Clock: clock})
		}
		return parts
	}
	return append(parts, accountOf(r, all, timed, wait).parts(clock)...)
}

// rounding is how far means that were rounded one by one may disagree.
const rounding = time.Microsecond

// sums are in floating point because a million long waits overflow a Duration.
type sums struct {
	n                                                          int
	capWait, lag, connect, dns, tcp, tls, wait, queue, prefill float64
}

func (s *sums) add(q *metrics.Request) {
	s.n++
	s.capWait += float64(q.CapWait)
	s.lag += float64(q.SendLag())
	s.connect += float64(q.Connect)
	s.dns += float64(q.DNS)
	s.tcp += float64(q.TCP)
	s.tls += float64(q.TLS)
	s.wait += float64(q.First - q.Sent - q.Connect)
	s.queue += float64(q.Server.Queue)
	s.prefill += float64(q.Server.Prefill)
}

func (s *sums) mean(sum float64) time.Duration {
	return time.Duration(math.Round(min(sum/float64(max(1, s.n)), 1e18)))
}

// An account is the server's own story of the wait. A zero figure is one that it did not give.
type account struct {
	wait, queue, prefill, ttft time.Duration
	source                     string
}

// accountOf takes every figure from one source, so that all describe the same requests.
func accountOf(r *metrics.Result, all, timed sums, wait time.Duration) account {
	replies := account{wait: wait, queue: timed.mean(timed.queue), prefill: timed.mean(timed.prefill), source: "from the replies"}
	s := r.Server
	scraped := s != nil && max(s.Queue, s.Prefill, s.TTFT) > 0
	switch {
	case timed.n == all.n && (!scraped || replies.queue > 0 || max(s.Queue, s.TTFT) <= 0):
		return replies
	case scraped:
		a := account{wait: wait, queue: max(s.Queue, 0), prefill: max(s.Prefill, 0), ttft: max(s.TTFT, 0), source: "from /metrics"}
		if s.Requests != 0 && s.Requests != all.n {
			a.source += fmt.Sprintf(", which counted %s to this run's %d", text.Count(s.Requests, "request"), all.n)
		}
		return a
	default:
		replies.wait = timed.mean(timed.wait)
		replies.source = fmt.Sprintf("from the %d of %d replies with timings, which waited %s", timed.n, all.n, text.Duration(replies.wait))
		return replies
	}
}

func (a account) parts(clock string) (parts []Part) {
	add := func(name string, mean time.Duration) {
		if mean > 0 {
			parts = append(parts, Part{Name: name, Within: waiting, Mean: mean, Clock: serverClock, Note: a.source})
		}
	}
	add("Server queue", a.queue)
	add("Prefill", a.prefill)
	inServer := a.queue + a.prefill
	rest := Part{Name: "Server front end and network", Within: waiting, Clock: clock + " - " + serverClock}
	switch {
	case a.ttft > 0:
		if other := a.ttft - inServer; other > rounding && a.prefill == 0 {
			add("Prefill and other server time", other)
		} else if other > rounding {
			add("Other server time", other)
		}
		inServer = max(inServer, a.ttft)
	case inServer == 0:
		return nil
	case a.queue == 0:
		rest.Name, rest.Note = "Server queue, front end and network", "the server does not report its queue"
	case a.prefill == 0:
		rest.Name, rest.Note = "Prefill, server front end and network", "the server does not report its prefill"
	}
	rest.Mean = max(0, a.wait-inServer)
	if inServer-a.wait > rounding {
		rest.Unknown, rest.Note = true, "the server's figures exceed the wait by "+text.Duration(inServer-a.wait)
	}
	return append(parts, rest)
}

// BreakdownText is [Breakdown] in aligned lines for a terminal, or "" if it is undefined.
func BreakdownText(r *metrics.Result) string {
	parts := Breakdown(r)
	if parts == nil {
		return ""
	}
	// A terminal is spared the generator's parts that took no time.
	parts = slices.DeleteFunc(parts, func(p Part) bool { return p.Mean == 0 && p.Within == "" && p.Name != waiting })
	table := breakdownTable(parts)
	table.Head = nil
	s := "where the time went, of a mean TTFT of " + text.Duration(total(parts)) + ":\n" + table.Text("  ")
	if share := cachedShare(r); share != "" {
		s += "cached prompt tokens: " + share
	}
	return strings.TrimSuffix(s, "\n")
}

func total(parts []Part) (ttft time.Duration) {
	for _, p := range parts {
		if p.Within == "" {
			ttft += p.Mean
		}
	}
	return ttft
}

func breakdownTable(parts []Part) page.Table {
	t := page.Table{Head: []string{"Part", "Mean", "Share", "Clock", "Note"}, Align: "lrrlw"}
	ttft := total(parts)
	for _, p := range parts {
		mean, share := text.Duration(p.Mean), ""
		if p.Unknown {
			mean = "unknown"
		} else if ttft > 0 {
			share = fmt.Sprintf("%.1f%%", 100*float64(p.Mean)/float64(ttft))
		}
		t.Rows = append(t.Rows, page.Row{Cells: []string{p.Name, mean, share, p.Clock + " clock", p.Note}, Indent: p.Within != ""})
	}
	return t
}

// cachedShare is "" where the server gave no cached counts.
func cachedShare(r *metrics.Result) string {
	v, err := measure.CachedShare.Stat(measure.Total).Of(r)
	if err != nil {
		return ""
	}
	return measure.Share.Format(v.X)
}
