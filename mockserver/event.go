package mockserver

import (
	"cmp"
	"container/heap"
	"time"
)

// An eventKind also gives the order of the events of one instant.
type eventKind int

const (
	// Tokens were settled earlier, so these two are handled at their very instant.
	stepEnds eventKind = iota
	tokenDue

	// The rest are handled a nanosecond later, when nothing more can happen at their instant.
	prefillEnds
	jobEnds
	queueMoves
	jobArrives
	prefillBegins
	stepBegins
)

type event struct {
	at    time.Time
	kind  eventKind
	job   *job // nil for the engine's own events, of which there is one of a kind
	place int  // in the agenda, from 1; 0 if not on it
}

// ripe is the first moment at which the event may be handled.
func (e *event) ripe() time.Time {
	if e.kind <= tokenDue {
		return e.at
	}
	return e.at.Add(time.Nanosecond)
}

// An agenda is a heap of events, in an order that does not depend on when they were added.
type agenda []*event

func (a *agenda) set(e *event, kind eventKind, at time.Time) {
	a.remove(e)
	e.kind, e.at = kind, at
	heap.Push(a, e)
}

func (a *agenda) remove(e *event) {
	if e.place > 0 {
		heap.Remove(a, e.place-1)
	}
}

func (a agenda) Len() int { return len(a) }

func (a agenda) Less(i, j int) bool {
	x, y := a[i], a[j]
	if c := cmp.Or(x.at.Compare(y.at), cmp.Compare(x.kind, y.kind)); c != 0 || x.job == nil {
		return c < 0
	}
	return cmp.Or(x.job.arrived.Compare(y.job.arrived), x.job.compare(y.job.identity)) < 0
}

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].place, a[j].place = i+1, j+1
}

func (a *agenda) Push(x any) {
	e := x.(*event)
	*a = append(*a, e)
	e.place = len(*a)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	e := (*a)[last]
	(*a)[last], e.place = nil, 0
	*a = (*a)[:last]
	return e
}
