package spec

// A Route is a service's own API: a POST, answered by server-sent events, NDJSON, plain text or one JSON body.
// Set it as [Endpoint.Route]. Its functions are called from many goroutines.
type Route struct {
	// Path is added to the endpoint's URL. It may have a query.
	Path string
	// Encode makes the request's body. It is sent as application/json, unless a header says otherwise.
	Encode func(Call) ([]byte, error)
	// Decode reads one server-sent event, one line of NDJSON or a whole JSON body. Only an event has a name.
	// An error fails the request, as does an event named "error". If Decode is nil, the reply is plain text.
	Decode func(name string, data []byte) (Event, error)
	// EndsAtEOF says that a stream just ends. Otherwise one that ends before an Event is Done is truncated.
	EndsAtEOF bool
}

// An Event is what [Route.Decode] found.
type Event struct {
	// Text is new output. An Event with none is not a token.
	Text string
	// Reasoning marks Text that comes before the answer. Done says that the reply is complete.
	Reasoning, Done bool
	// InputTokens and OutputTokens are the reply's totals, if the service gives them. They are otherwise estimated.
	InputTokens, OutputTokens int
}
