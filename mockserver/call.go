package mockserver

import (
	"net/http"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/record"
	"github.com/streamslo/streamslo/mockserver/internal/wire"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// beginCall enters the exchange in the record of the run that it is for, if there is one.
func (x *exchange) beginCall(r *http.Request, req *wire.Request) {
	prompt := req.Prompt
	asked := record.Asked{Path: r.URL.Path, Model: req.Model, Prompt: func() []string { return prompt }}
	if req.Batch != nil {
		asked.Kind = metrics.CallEmbeddings
	}
	x.call = record.Begin(r, asked)
}

// say tells the record of the tokens [from, to), which are about to be sent.
func (x *exchange) say(from, to int) {
	if x.call == nil {
		return
	}
	// A slow reader holds up the writes, but not the model.
	made := time.Now()
	if x.entry.Stream && !x.config.batched() {
		made = x.pace.at(to)
	}
	if x.reply.Hidden {
		from = max(from, x.reply.Reasoning)
	}
	x.call.Note(func(r *record.Reply) {
		for from < to {
			end := min(to, x.reply.PartEnd(from))
			text, channel := x.reply.AppendText(x.text[:0], from, end)
			r.Say(channel, text, end-from, made)
			x.text, from = text, end
		}
		if x.reply.Batch != nil {
			r.First = made
		}
		r.Faltering = slices.ContainsFunc(x.job.faults, func(f *Fault) bool {
			return (f.Kind == Stall || f.Kind == Hang || f.Kind == Malformed) && to == min(f.AfterTokens, x.job.length)
		})
	})
}
