package measure

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/servermetrics"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// ServerRunning is charted beside the table's server metrics. No SLO is offered on it.
var ServerRunning = &Metric{Name: "ServerRunning", Unit: Count, TwoSided: true, Needs: Server, Series: servermetrics.Running}

// ServerGauge returns a metric for any gauge on the server's page. The selector is its name, with labels if only some count.
func ServerGauge(selector string) *Metric {
	return &Metric{Name: "Server " + selector, Unit: Count, TwoSided: true, Needs: Server, Series: selector}
}

// ServerCounter is [ServerGauge] for a counter's increase.
func ServerCounter(selector string) *Metric {
	m := ServerGauge(selector)
	m.Counter = true
	return m
}

// Gauge reports whether m is a level that was sampled on the server.
func (m *Metric) Gauge() bool { return m.Needs&Server != 0 && !m.Counter }

func (s Stat) validForServer() error {
	if s.Admitted {
		return errors.New("the server's own metrics are of all its requests: drop Admitted")
	}
	if s.Part != "" {
		return errors.New("the server's metrics cover all its traffic: drop the part")
	}
	if s.Metric.Func != "" || s.Metric == ServerRunning {
		return nil
	}
	_, err := servermetrics.ParseSelector(s.Metric.Series)
	return err
}

// SeriesOf returns what was sampled of a server metric, or why there is nothing.
func SeriesOf(r *metrics.Result, m *Metric) (*metrics.ServerSeries, error) {
	state := r.ServerState
	if state == nil {
		return nil, fmt.Errorf("the server's metrics were not sampled: set %v, in a run that is not sharded", setting.MetricsURL)
	}
	if state.Problem != "" {
		return nil, errors.New(state.Problem)
	}
	i := slices.IndexFunc(state.Series, func(s metrics.ServerSeries) bool { return s.Name == m.Series })
	if i < 0 {
		return nil, servermetrics.Absent(m.Series)
	}
	switch series := &state.Series[i]; {
	case series.Problem != "":
		return nil, errors.New(series.Problem)
	case series.Counter && !m.Counter:
		return nil, fmt.Errorf("%s is a counter: use %s", m.Series, setting.Either("ServerCounter", "server_counter"))
	case !series.Counter && m.Counter:
		return nil, fmt.Errorf("%s is a gauge: use %s", m.Series, setting.Either("ServerGauge", "server_gauge"))
	default:
		return series, nil
	}
}

// serverStat reads a statistic from the server's samples.
func (s Stat) serverStat(r *metrics.Result) (Value, error) {
	series, err := SeriesOf(r, s.Metric)
	if err != nil {
		return Value{}, err
	}
	points, err := s.pointsInStage(r, series.Points)
	if err != nil {
		return Value{}, err
	}
	all := servermetrics.Merge(points...)
	if all.Samples == 0 && all.Missed == 0 {
		return Value{}, fmt.Errorf("undefined: the server is sampled every %v, and no sample fell in this time: make it last longer", servermetrics.Every)
	}
	v := Value{X: s.ofPoint(all), Samples: all.Samples, Requests: len(r.Requests)}
	if all.Missed > 0 {
		v.Partial = fmt.Errorf("%d of %s of %s could not be read, so its value is not known: check that the metrics URL answers under load",
			all.Missed, text.Count(all.Missed+all.Samples, "sample"), s.Metric.Series)
		v.LowerBound = s.Kind == Max || s.Metric.Counter
	}
	if all.Samples == 0 {
		return Value{}, v.Partial
	}
	if s.Windowed && v.Partial == nil {
		err = s.worstPoints(&v, points)
	}
	v.LowerBound = v.LowerBound && !s.Windowed
	return v, err
}

func (s Stat) ofPoint(p metrics.ServerPoint) float64 {
	switch s.Kind {
	case Min:
		return p.Min
	case Max:
		return p.Max
	case Mean:
		return p.Mean
	default:
		return p.Increase
	}
}

// pointsInStage goes by the stage's time. The server is also sampled at each stage's end, so no point should cross one.
func (s Stat) pointsInStage(r *metrics.Result, points []metrics.ServerPoint) (within []metrics.ServerPoint, err error) {
	if s.Stage == "" {
		return points, nil
	}
	for _, span := range r.StageSpans {
		for _, p := range points {
			switch {
			case span.Name != s.Stage || p.To <= span.From || p.From >= span.To:
			case p.From < span.From || p.To > span.To:
				return nil, errors.New("the server gave no sample at the stage's start or end: check that the metrics URL answers under load, or drop Stage")
			default:
				within = append(within, p)
			}
		}
	}
	return within, nil
}

// pointsPerWindow is how many merged points must fit in a window, for whole points to stand in for it.
const pointsPerWindow = 5

// worstPoints slides the window over whole points, of which there are few.
func (s Stat) worstPoints(v *Value, points []metrics.ServerPoint) error {
	for _, p := range points {
		if width := p.To - p.From; p.Samples > 1 && width*pointsPerWindow > s.Window {
			return fmt.Errorf("this run kept the server's samples in points of %s, too coarse for the window: give one of %s or more, in an SLO of the run itself",
				Clock(width), Clock(width*pointsPerWindow))
		}
	}
	for i, end := 0, 0; end < len(points); i++ {
		for end = max(end, i+1); end < len(points) && points[end-1].To-points[i].From < s.Window; {
			end++
		}
		if p := servermetrics.Merge(points[i:end]...); i == 0 || s.worse(s.ofPoint(p), v.X) {
			v.X, v.Samples, v.From, v.To = s.ofPoint(p), p.Samples, p.From, p.To
		}
	}
	return nil
}

// poolServerState joins the runs' samples. A series must be in all of them.
func poolServerState(runs []*metrics.Result, shifts []time.Duration) *metrics.ServerState {
	var all metrics.ServerState
	for _, r := range runs {
		if r.ServerState == nil || r.ServerState.Problem != "" {
			return r.ServerState
		}
	}
next:
	for _, series := range runs[0].ServerState.Series {
		series.Points = nil
		for n, r := range runs {
			i := slices.IndexFunc(r.ServerState.Series, func(s metrics.ServerSeries) bool { return s.Name == series.Name })
			if i < 0 {
				continue next
			}
			own := r.ServerState.Series[i]
			if own.Problem != "" {
				series.Problem = own.Problem
			}
			for _, p := range own.Points {
				p.From, p.To = p.From+shifts[n], p.To+shifts[n]
				series.Points = append(series.Points, p)
			}
		}
		all.Series = append(all.Series, series)
	}
	return &all
}
