package measure

import (
	"cmp"
	"runtime/debug"
	"slices"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	worstKept      = 3  // timelines kept for each way of being slow
	timelinePoints = 48 // evenly spaced points of a thinned timeline
	silencesKept   = 8  // longest gaps whose ends a thinned timeline also keeps
	blockSize      = 1024
	largeRun       = 200_000 // requests, about 50 MB
)

// A Recorder folds finished requests into a Result, keeping nothing that grows with
// a reply's length. The outcome does not depend on their order. It is not safe for concurrent use.
type Recorder struct {
	blocks   [][]metrics.Request // in blocks, because growing one huge slice would pause the run
	sketches map[[2]string]*Sketch
	worst    [3][]ranked
}

type ranked struct {
	by       time.Duration
	timeline metrics.Timeline
}

// Add records q, whose token events came at the given times.
func (rec *Recorder) Add(q *metrics.Request, arrivals []time.Duration) {
	rec.keep(q)
	if q.Failure == nil && len(arrivals) > 1 {
		rec.sketch(q.Part, q.Stage).Add(arrivals)
	}
	if len(arrivals) > 0 {
		rec.rank(q, func() []metrics.Point { return thin(arrivals, q.Due) })
	}
}

func (rec *Recorder) keep(q *metrics.Request) {
	if n := len(rec.blocks); n == 0 || len(rec.blocks[n-1]) == cap(rec.blocks[n-1]) {
		rec.blocks = append(rec.blocks, make([]metrics.Request, 0, min(1+n*n, blockSize)))
	}
	last := &rec.blocks[len(rec.blocks)-1]
	*last = append(*last, *q)
}

func (rec *Recorder) sketch(part, stage string) *Sketch {
	key := [2]string{part, stage}
	if rec.sketches[key] == nil {
		if rec.sketches == nil {
			rec.sketches = map[[2]string]*Sketch{}
		}
		rec.sketches[key] = new(Sketch)
	}
	return rec.sketches[key]
}

func (rec *Recorder) rank(q *metrics.Request, points func() []metrics.Point) {
	var made []metrics.Point
	for i, by := range [...]time.Duration{q.Silence, q.First - q.Due, q.Done - q.Due} {
		list := rec.worst[i]
		at, _ := slices.BinarySearchFunc(list, q, func(r ranked, q *metrics.Request) int {
			return cmp.Or(cmp.Compare(by, r.by), cmp.Compare(r.timeline.ID, q.ID))
		})
		if at < worstKept {
			if made == nil {
				made = points()
			}
			list = slices.Insert(list, at, ranked{by, metrics.Timeline{ID: q.ID, Points: made}})
			rec.worst[i] = list[:min(len(list), worstKept)]
		}
	}
}

func thin(arrivals []time.Duration, due time.Duration) []metrics.Point {
	keep := []int{len(arrivals) - 1}
	for i := 0; i < len(arrivals); i += 1 + len(arrivals)/timelinePoints {
		keep = append(keep, i)
	}
	gap := func(i int) time.Duration { return arrivals[i] - arrivals[i-1] }
	var longest []int
	for i := 1; i < len(arrivals); i++ {
		at := len(longest)
		for at > 0 && gap(i) > gap(longest[at-1]) {
			at--
		}
		if at < silencesKept {
			longest = slices.Insert(longest[:min(len(longest), silencesKept-1)], at, i)
		}
	}
	for _, i := range longest {
		keep = append(keep, i-1, i)
	}
	slices.Sort(keep)
	keep = slices.Compact(keep)
	points := make([]metrics.Point, len(keep))
	for n, i := range keep {
		points[n] = metrics.Point{At: arrivals[i] - due, Events: i + 1}
	}
	return points
}

// Reclaim returns garbage to the operating system if a run of this many requests is large. Call it before
// and after copying them: the collector would otherwise let the heap grow to twice the size of both copies.
func Reclaim(requests int) {
	if requests >= largeRun {
		debug.FreeOSMemory()
	}
}

// take empties the recorder of its requests.
func (rec *Recorder) take() []metrics.Request {
	blocks := rec.blocks
	rec.blocks = nil
	if len(blocks) == 1 {
		return blocks[0]
	}
	Reclaim(len(blocks) * blockSize)
	all := slices.Concat(blocks...)
	Reclaim(len(all))
	return all
}

// Fill moves the requests, gaps and timelines into r.
func (rec *Recorder) Fill(r *metrics.Result) {
	r.Requests = rec.take()
	slices.SortFunc(r.Requests, func(a, b metrics.Request) int { return cmp.Compare(a.ID, b.ID) })

	r.Gaps = rec.gaps()

	r.Timelines = nil
	for _, w := range slices.Concat(rec.worst[:]...) {
		r.Timelines = append(r.Timelines, w.timeline)
	}
	slices.SortFunc(r.Timelines, func(a, b metrics.Timeline) int { return cmp.Compare(a.ID, b.ID) })
	r.Timelines = slices.CompactFunc(r.Timelines, func(a, b metrics.Timeline) bool { return a.ID == b.ID })
}

func (rec *Recorder) gaps() (all []metrics.Gaps) {
	for key, s := range rec.sketches {
		all = append(all, s.Gaps(key[0], key[1]))
	}
	slices.SortFunc(all, func(a, b metrics.Gaps) int {
		return cmp.Or(cmp.Compare(a.Part, b.Part), cmp.Compare(a.Stage, b.Stage))
	})
	return all
}
