// Package mockcheck runs the official OpenAI, Anthropic and Google SDKs against the mock server, in virtual time.
// It has only tests.
package mockcheck
