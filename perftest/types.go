package perftest

import (
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// The packages perftest/spec and perftest/metrics document the fields and methods of these.
type (
	// Target is what a scenario runs against: an [Endpoint] or a [Simulated]. See [spec.Target].
	Target = spec.Target
	// Endpoint is a server to measure. [Serve] and [FromEnv] return one, or fill one in. See [spec.Endpoint].
	Endpoint = spec.Endpoint
	// Simulated is a function that builds a target, which is then run in virtual time. See [spec.Simulated].
	Simulated = spec.Simulated
	// API is the protocol that an endpoint speaks. See [spec.API].
	API = spec.API
	// Budget is a limit on what one call may spend. See [spec.Budget].
	Budget = spec.Budget
	// Route is a service's own API. See [spec.Route].
	Route = spec.Route
	// Event is what a [Route] finds in a reply. See [spec.Event].
	Event = spec.Event
	// Backend is a model that is reached through its own SDK, or a function in this process. See [spec.Backend].
	Backend = spec.Backend
	// Call is one request to a [Backend] or a [Route]. See [spec.Call].
	Call = spec.Call
	// Token is one piece of the output of a [Backend]. See [spec.Token].
	Token = spec.Token
	// Reply is what a [Backend] knows when it has finished. See [spec.Reply].
	Reply = spec.Reply
	// StatusError is what a [Backend] returns when its server refuses a request. See [spec.StatusError].
	StatusError = spec.StatusError
	// Pair is two targets for [Compare]. See [spec.Pair].
	Pair = spec.Pair
	// Scenario is the load to put on a target. See [spec.Scenario].
	Scenario = spec.Scenario
	// Load is when requests are due. [Users], [Rate] and their kin make one. See [spec.Load].
	Load = spec.Load
	// Stage is a stretch of [Stages]. See [spec.Stage].
	Stage = spec.Stage
	// Workload is what makes the requests of a run. Package fixtures has ready ones. See [spec.Workload].
	Workload = spec.Workload
	// Draw is which request a [Workload] is to make. See [spec.Draw].
	Draw = spec.Draw
	// Request is one call to the model. See [spec.Request].
	Request = spec.Request
	// SLO is what judges a [Result]. Package assertions makes them. See [spec.SLO].
	SLO = spec.SLO
)

type (
	// A Result is everything that a run measured. See [metrics.Result].
	Result = metrics.Result
	// A Price is what an endpoint costs: by the hour, or by list prices. See [metrics.Price].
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
