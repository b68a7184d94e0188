package endpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/address"
	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/served"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/spec"
)

// Validate reports a mistake in e, without sending anything.
func Validate(e *spec.Endpoint) error {
	if err := cmp.Or(validateBilling(e), validateRoute(e)); err != nil {
		return err
	}
	if e.Backend != nil {
		if len(e.Body) > 0 || len(e.Header) > 0 || e.MetricsURL != "" {
			return errors.New("Endpoint.Body, Header and MetricsURL are for HTTP: remove them, or Endpoint.Backend")
		}
		if e.CacheControl {
			return errors.New("Endpoint.CacheControl is for HTTP: unset it, and mark the prompt in the Backend")
		}
		return nil
	}
	if _, err := address.Parse(e.URL); err != nil {
		return err
	}
	switch {
	case e.API < 0 || int(e.API) >= len(stream.APIs):
		return fmt.Errorf("Endpoint.API is %d: use a constant such as perftest.Chat", e.API)
	case !slices.Contains([]string{"", client.MaxTokens, client.MaxCompletionTokens}, e.LimitField):
		return fmt.Errorf("%v is %q: give %q or %q", setting.LimitName, e.LimitField, client.MaxTokens, client.MaxCompletionTokens)
	case e.ReadyTimeout < 0:
		return fmt.Errorf("%v is %v: give a time above 0, or 0 for %v", setting.ReadyTimeout, e.ReadyTimeout, defaultReadyTimeout)
	case !client.FitsHeader(e.APIKey):
		return fmt.Errorf("%v has a line break or other control character: remove it", setting.APIKey)
	case e.AzureAPIVersion != "" && stream.APIs[e.API].Azure == stream.NotOnAzure:
		return fmt.Errorf("%v is for OpenAI's APIs: remove it, or change %v", setting.AzureAPIVersion, setting.API)
	case e.AzureAPIVersion != "" && e.Model == "":
		return fmt.Errorf("%v is empty: on Azure, give the deployment's name", setting.Model)
	case e.Model == "" && stream.APIs[e.API].NeedsModel():
		return fmt.Errorf("%v is empty: the %s API needs one for its URL", setting.Model, e.API)
	case e.CacheControl && !stream.APIs[e.API].CacheMarks:
		return fmt.Errorf("%v is set, but the %s API has no cache marks: unset it", setting.CacheControl, e.API)
	}
	_, err := ExtraFields(e)
	return cmp.Or(client.CheckHeader(setting.Header.String(), e.Header), err)
}

func validateBilling(e *spec.Endpoint) error {
	upstreams := Upstreams(e)
	for i, u := range upstreams {
		if served.By(&u) == nil {
			return fmt.Errorf("Endpoint.Upstreams[%d] counts nothing: list a mock from perftest.Serve, or for any other model what perftest.Meter returned, and give the service that endpoint too", i)
		}
		if err := cmp.Or(measure.ValidPrice(u.Price), budget.Validate(u.Budget, u.Price)); err != nil {
			return fmt.Errorf("Endpoint.Upstreams[%d]: %w", i, err)
		}
		if slices.ContainsFunc(upstreams[:i], func(v spec.Endpoint) bool { return served.By(&v) == served.By(&u) && v.Model == u.Model }) {
			return fmt.Errorf("Endpoint.Upstreams[%d] is listed twice: drop it, or give it the Model that its Price is for", i)
		}
	}
	err := measure.ValidPrice(e.Price)
	for _, p := range Billing(e).Prices() {
		err = cmp.Or(err, budget.Validate(e.Budget, p))
	}
	return err
}

func validateRoute(e *spec.Endpoint) error {
	if e.Route == nil {
		return nil
	}
	switch u, err := url.Parse(e.Route.Path); {
	case err != nil || !strings.HasPrefix(e.Route.Path, "/") || u.Host != "":
		return errors.New(`Route.Path is not a path: give one that starts with a slash, such as "/api/chat"`)
	case e.Route.Encode == nil:
		return errors.New("Route.Encode is nil: give a function that makes a request's body")
	case e.Backend != nil || e.API != 0 || len(e.Body) > 0 || e.NoStream || e.LimitField != "" || e.AzureAPIVersion != "" || e.CacheControl:
		return errors.New("Endpoint.Route decides what is sent: unset Backend, API, Body, NoStream, LimitField, CacheControl and AzureAPIVersion")
	}
	return nil
}

// ownField is the remedy for a field that decides what is measured or what it may cost, so that Body cannot change it.
func ownField(name string) string {
	switch name {
	case "model":
		return fmt.Sprint("set ", setting.Model)
	case "stream":
		return setting.Either("set Endpoint.NoStream", "remove it")
	case "n", "best_of":
		return "send more requests"
	case "messages", "prompt", "input":
		return "use the workload"
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict":
		return fmt.Sprintf("set the limit %s, and its name with %v", setting.Either("in the workload", "with -out"), setting.LimitName)
	}
	return ""
}

// ExtraFields encodes e.Body.
func ExtraFields(e *spec.Endpoint) (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(e.Body)) {
		if remedy := ownField(name); remedy != "" {
			return nil, fmt.Errorf("%v may not set %q: %s", setting.Body, name, remedy)
		}
		var err error
		if fields[name], err = json.Marshal(e.Body[name]); err != nil {
			return nil, fmt.Errorf("Endpoint.Body field %q is not JSON (%w): give a string, number, bool, slice or map", name, err)
		}
	}
	return fields, nil
}
