package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/perftest/spec"
)

const (
	probeTimeout  = 5 * time.Second
	maxProbeBytes = 32 << 20
)

// Get fetches url. The endpoint's key and headers go only to its own host. Its error may hold the server's raw message.
func (c *HTTP) Get(ctx context.Context, url string) ([]byte, error) {
	for {
		choice := c.headerChoice.Load()
		body, err := c.get(ctx, url, choice)
		// Only the refusal of two keys tells anything: a server may guard its pages otherwise than its model.
		if status, ok := errors.AsType[*spec.StatusError](err); !ok || choice > 0 || !c.refusedHeaders(choice, status) {
			return body, err
		}
	}
}

func (c *HTTP) get(ctx context.Context, url string, headerChoice int32) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := c.request(ctx, http.MethodGet, url, headerChoice, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	own := req.URL.Scheme == c.cfg.URL.Scheme && req.URL.Host == c.cfg.URL.Host
	if !own {
		req.Header, req.Host = http.Header{}, ""
	}
	req.Close = true // a connection left open would not be cold
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	if own {
		c.detectLlamaCpp(resp)
	}
	if resp.StatusCode != http.StatusOK {
		return nil, readStatus(resp, "")
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxProbeBytes+1))
	if len(body) > maxProbeBytes {
		return nil, fmt.Errorf("the reply is over the limit of %d MiB", maxProbeBytes>>20)
	}
	return body, err
}

// A Status is what a server says of itself before a run.
type Status struct {
	// Models is empty if it does not list them, which means nothing.
	Models []string
	// MoreModels says that Models is only the first page.
	MoreModels bool
	// Loading is its raw message if it is not ready yet.
	Loading string
	// Refused says that it could not be reached or turned the key down, which the requests will show.
	Refused bool
}

var loading = regexp.MustCompile(`(?i)\b(loading|starting|initiali[sz]ing|warming|not ready)\b`)

// Probe asks for the server's models and health.
func (c *HTTP) Probe(ctx context.Context) (s Status) {
	notReady := func(err error) bool {
		e, ok := errors.AsType[*spec.StatusError](err)
		if ok && e.Status == http.StatusServiceUnavailable && loading.MatchString(e.Message) {
			s.Loading = e.Message
		}
		return s.Loading != ""
	}
	body, err := c.Get(ctx, c.resolve("/models", ""))
	status, answered := errors.AsType[*spec.StatusError](err)
	s.Refused = err != nil && (!answered || status.Status == http.StatusUnauthorized || status.Status == http.StatusForbidden)
	if s.Refused || notReady(err) {
		return s
	}
	// Some servers list their model before they have loaded it.
	if _, err := c.Get(ctx, strings.Replace(c.resolve("/health", ""), c.cfg.API.Base("")+"/health", "/health", 1)); notReady(err) {
		return s
	}
	s.Models, s.MoreModels = listedModels(body)
	return s
}

// listedModels reads a page of models in the form of OpenAI, Anthropic or Google.
func listedModels(body []byte) (names []string, more bool) {
	var page struct {
		Data, Models  []struct{ ID, Name string }
		HasMore       bool `json:"has_more"`
		NextPageToken string
	}
	if json.Unmarshal(body, &page) != nil {
		return nil, false
	}
	for _, m := range page.Data {
		names = append(names, m.ID)
	}
	if len(names) == 0 {
		for _, m := range page.Models {
			names = append(names, m.Name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), page.HasMore || page.NextPageToken != ""
}
