// Package address reads an endpoint's URL.
package address

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/streamslo/streamslo/internal/setting"
)

// Parse never quotes a bad URL: with its parts unknown, a key in it could not be hidden.
func Parse(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case address == "":
		return nil, fmt.Errorf("%v is empty: give one such as http://localhost:8000", setting.URL)
	case !strings.Contains(address, "://") || err == nil && u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("%v has no usable scheme: start it with http:// or https://", setting.URL)
	case err != nil || u.Hostname() == "":
		return nil, fmt.Errorf("%v is not a URL: give a scheme, a host and a numeric port, as in http://localhost:8000", setting.URL)
	}
	return u, nil
}

// HostPort is the address that u names.
func HostPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

// IsLoopback reports whether a host's name or address is this machine's own.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback()
}
