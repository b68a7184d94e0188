package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	probeTimeout  = 5 * time.Second
	maxProbeBytes = 32 << 20
)

// Get fetches url. The endpoint's key and headers go only to its own host.
func (c *Client) Get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := c.request(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	if req.URL.Scheme != c.cfg.URL.Scheme || req.URL.Host != c.cfg.URL.Host {
		req.Header, req.Host = http.Header{}, ""
	}
	req.Close = true // a connection left open would not be cold
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxProbeBytes+1))
	if len(body) > maxProbeBytes {
		return nil, fmt.Errorf("the reply is over the limit of %d MiB", maxProbeBytes>>20)
	}
	return body, err
}

// Models lists the server's models. It returns none if the server does not say, which means nothing.
func (c *Client) Models(ctx context.Context) (names []string) {
	body, err := c.Get(ctx, c.resolve("/models"))
	var list struct{ Data []struct{ ID string } }
	if err != nil || json.Unmarshal(body, &list) != nil {
		return nil
	}
	for _, m := range list.Data {
		if m.ID != "" {
			names = append(names, m.ID)
		}
	}
	return names
}
