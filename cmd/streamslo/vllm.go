package main

// vllmFlags and vllmMetrics give our names for those of vllm bench serve, where the nearest in spelling would mean something else.
var (
	vllmFlags = map[string]string{
		"base-url": "-url", "host": "-url", "port": "-url", "backend": "-api", "endpoint": "-api",
		"max-concurrency": "-users", "request-rate": "-rate with -poisson", "num-prompts": "-requests",
		"random-input-len": "-in", "random-output-len": "-out", "dataset-path": "-prompts",
	}
	vllmMetrics = map[string]string{
		"request_throughput": "requests_per_sec", "output_throughput": "output_tokens_per_sec",
		"total_token_throughput": "total_tokens_per_sec", "request_goodput": "goodput_per_sec", "e2el": "e2e",
	}
)

// fromVLLM is our name for the metric that vllm bench serve calls s, or "".
func (s step) fromVLLM() string {
	for theirs, ours := range vllmMetrics {
		if s.is(theirs) {
			return ours
		}
	}
	return ""
}
