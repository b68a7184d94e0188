package report

import (
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/perftest/metrics"
)

type view struct {
	title, outcome string
	tone           page.Tone
	passed         bool
	sweep          []*metrics.Result
}

func viewOf(r *metrics.Result) *view                                   { return &view{title: title(r), passed: r.Passed()} }
func title(r *metrics.Result) string                                   { return r.Test.Name }
func sweepOf(_ *metrics.Result, c []*metrics.Result) []*metrics.Result { return c }
func (v *view) draw(*metrics.Result)                                   {}
func (v *view) markdown() string                                       { return "### " + page.Markdown(v.title) + "\n" }
func (v *view) page() []byte                                           { return []byte(page.HTML(v.title)) }
