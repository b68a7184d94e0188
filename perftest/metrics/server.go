package metrics

import "time"

// ServerState is what the page at Endpoint.MetricsURL showed while a run went on. It is read
// every second, and includes other clients' traffic. Package assertions reads statistics from it.
type ServerState struct {
	// Series are sorted by name.
	Series []ServerSeries `json:"series,omitempty"`
	// Problem, if set, is why none of them can be judged.
	Problem string `json:"problem,omitempty"`
}

// A ServerSeries is one gauge or counter during a run.
type ServerSeries struct {
	// Name is as on the server's page. Four have the same name whatever the server calls them:
	// "requests running", "requests waiting", "KV-cache use" and "requests preempted".
	Name    string `json:"name"`
	Counter bool   `json:"counter,omitempty"`
	// Detailed is true for those four, and for a series that an SLO named. They keep up to 512 points.
	// Any other has one point for the run, or for each stage.
	Detailed bool `json:"detailed,omitempty"`
	// Problem, if set, is why it cannot be judged, such as a counter that went down.
	Problem string        `json:"problem,omitempty"`
	Points  []ServerPoint `json:"points"`
}

// A ServerPoint sums up the samples that were taken after From and up to To, as time since the run began.
// In a long run it holds several, and keeps their extremes.
type ServerPoint struct {
	From time.Duration `json:"from"`
	To   time.Duration `json:"to"`
	// Samples counts the values that were read. With none, the figures below mean nothing.
	Samples int `json:"samples,omitempty"`
	// Missed counts the values that were needed and could not be read.
	Missed int `json:"missed,omitempty"`

	// Min, Max and Mean are a gauge's, and Increase a counter's.
	Min      float64 `json:"min,omitempty"`
	Max      float64 `json:"max,omitempty"`
	Mean     float64 `json:"mean,omitempty"`
	Increase float64 `json:"increase,omitempty"`
}
