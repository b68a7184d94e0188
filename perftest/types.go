package perftest

import (
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// Package spec documents the fields and methods of these.
type (
	// Target is what a scenario runs against: an [Endpoint] or a [Simulated].
	Target = spec.Target
	// Endpoint is a server to measure. [Serve] and [FromEnv] return one, or fill one in.
	Endpoint = spec.Endpoint
	// Simulated is a function that builds a target, which is then run in virtual time.
	Simulated = spec.Simulated
	// API is the protocol that an endpoint speaks.
	API = spec.API
	// Budget is a limit on what one call may spend.
	Budget = spec.Budget
	// Route is a service's own API.
	Route = spec.Route
	// Event is what a [Route] finds in a reply.
	Event = spec.Event
	// Backend is a model that is reached through its own SDK, or a function in this process.
	Backend = spec.Backend
	// Call is one request to a [Backend] or a [Route].
	Call = spec.Call
	// Token is one piece of the output of a [Backend].
	Token = spec.Token
	// Reply is what a [Backend] knows when it has finished.
	Reply = spec.Reply
	// StatusError is what a [Backend] returns when its server refuses a request.
	StatusError = spec.StatusError
	// Pair is two targets for [Compare].
	Pair = spec.Pair
	// Scenario is the load to put on a target.
	Scenario = spec.Scenario
	// Load is when requests are due. [Users], [Rate] and their kin make one.
	Load = spec.Load
	// Stage is a stretch of [Stages].
	Stage = spec.Stage
	// Workload is what makes the requests of a run. Package fixtures has ready ones.
	Workload = spec.Workload
	// Draw is which request a [Workload] is to make.
	Draw = spec.Draw
	// Request is one call to the model.
	Request = spec.Request
	// SLO is what judges a [Result]. Package assertions makes them.
	SLO = spec.SLO
)

type (
	// A Result is everything that a run measured.
	Result = metrics.Result
	// A Price is what an endpoint costs: by the hour, or by list prices.
	Price = metrics.Price
)

// The APIs. See [spec.API].
const (
	Chat        = spec.Chat
	Completions = spec.Completions
	Responses   = spec.Responses
	Messages    = spec.Messages
	Gemini      = spec.Gemini
	Embeddings  = spec.Embeddings
)
