package client

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/streamslo/streamslo/internal/text"
)

// Redactor hides a key, and whatever in a URL or in headers may be one.
func Redactor(u *url.URL, key string, header http.Header) text.Redactor {
	secrets := []string{key}
	maybe := func(name, value string) {
		if len(value) >= 16 || secretName.MatchString(name) {
			_, token, _ := strings.Cut(value, " ") // after "Bearer"
			secrets = append(secrets, value, token)
		}
	}
	if u != nil {
		if password, ok := u.User.Password(); ok || u.User.Username() != "" {
			secrets = append(secrets, cmp.Or(password, u.User.Username()), base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
			maybe("", u.User.Username())
		}
		for pair := range strings.SplitSeq(u.RawQuery, "&") {
			name, raw, named := strings.Cut(pair, "=")
			if !named {
				raw = name
			}
			if value, _ := url.QueryUnescape(raw); name != "api-version" {
				secrets = append(secrets, raw, value)
			}
		}
		for segment := range strings.SplitSeq(u.Path, "/") {
			if keyLike.MatchString(segment) {
				secrets = append(secrets, segment)
			}
		}
	}
	for name, values := range header {
		for _, value := range values {
			maybe(name, value)
		}
	}
	return text.NewRedactor(secrets...)
}

var (
	secretName = regexp.MustCompile(`(?i)auth|key|token|secret|cookie|pass|sig|cred`)
	keyLike    = regexp.MustCompile(`^sk[-_].{6}|\w{24}|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
)
