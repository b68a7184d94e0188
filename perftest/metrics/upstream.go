package metrics

// An Upstream is what a service asked of one model during the measured part of a run, as a meter counted it.
type Upstream struct {
	Target Target `json:"target"`
	// Calls includes those that failed or were cancelled.
	Calls int `json:"calls"`
	// InputTokens includes CachedTokens and CacheWriteTokens. OutputTokens includes reasoning.
	InputTokens      int `json:"input_tokens"`
	CachedTokens     int `json:"cached_tokens,omitempty"`
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
	OutputTokens     int `json:"output_tokens"`
	// Estimated counts the calls that ended with no usage, as a cancelled one does. Their tokens are estimates.
	Estimated int `json:"estimated,omitempty"`
	// Uncounted is the path of a call in an API whose tokens could not be read, or empty. Costs are then undefined.
	Uncounted string `json:"uncounted,omitempty"`
}
