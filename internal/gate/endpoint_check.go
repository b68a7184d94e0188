package gate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
)

func (e *Endpoint) validate() error {
	if err := cmp.Or(e.validateBilling(), e.validateRoute()); err != nil {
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
	if _, err := e.ParseURL(); err != nil {
		return err
	}
	switch {
	case e.API < 0 || e.API >= len(stream.APIs):
		return fmt.Errorf("Endpoint.API is %d: use %s", e.API, apiChoices(func(name string) string { return strings.ToUpper(name[:1]) + name[1:] }))
	case !slices.Contains([]string{"", client.MaxTokens, client.MaxCompletionTokens}, e.LimitField):
		return fmt.Errorf("Endpoint.LimitField (PERFTEST_LIMIT_FIELD) is %q: give %q or %q", e.LimitField, client.MaxTokens, client.MaxCompletionTokens)
	case e.ReadyTimeout < 0:
		return fmt.Errorf("Endpoint.ReadyTimeout is %v: give a time above 0, or 0 for %v", e.ReadyTimeout, defaultReadyTimeout)
	case !client.FitsHeader(e.APIKey):
		return errors.New("Endpoint.APIKey (PERFTEST_API_KEY) has a line break or other control character: remove it")
	case e.AzureAPIVersion != "" && stream.APIs[e.API].Azure == stream.NotOnAzure:
		return errors.New("Endpoint.AzureAPIVersion is for OpenAI's APIs: remove it, or change Endpoint.API")
	case e.AzureAPIVersion != "" && e.Model == "":
		return errors.New("Endpoint.Model (PERFTEST_MODEL) is empty: on Azure, give the deployment's name")
	case e.Model == "" && stream.APIs[e.API].NeedsModel():
		return fmt.Errorf("Endpoint.Model (PERFTEST_MODEL) is empty: the %s API needs one for its URL", APIName(e.API))
	case e.CacheControl && !stream.APIs[e.API].CacheMarks:
		return fmt.Errorf("Endpoint.CacheControl (PERFTEST_CACHE_CONTROL) is set, but the %s API has no cache marks: unset it", APIName(e.API))
	}
	_, err := e.extraFields()
	return cmp.Or(client.CheckHeader("Endpoint.Header", e.Header), err)
}

func (e *Endpoint) validateBilling() error {
	upstreams := e.upstreams()
	for i, u := range upstreams {
		if u.Meter == nil {
			return fmt.Errorf("Endpoint.Upstreams[%d] counts nothing: list what perftest.Meter returned, and give the service that endpoint too", i)
		}
		if err := cmp.Or(measure.ValidPrice(u.Price), budget.Validate(u.Budget, u.Price)); err != nil {
			return fmt.Errorf("Endpoint.Upstreams[%d]: %w", i, err)
		}
		if slices.ContainsFunc(upstreams[:i], func(v Endpoint) bool { return v.Meter == u.Meter && v.Model == u.Model }) {
			return fmt.Errorf("Endpoint.Upstreams[%d] is listed twice: drop it, or give it the Model that its Price is for", i)
		}
	}
	err := measure.ValidPrice(e.Price)
	for i, p := range e.billing().Prices() {
		err = cmp.Or(err, budget.Validate(e.Budget, p))
		if e.EnvBudget != nil && (len(upstreams) == 0 || upstreams[i].leadsToLive()) {
			err = cmp.Or(err, budget.ValidateUSD("PERFTEST_BUDGET_USD", e.EnvBudget.Limit.USD, p))
		}
	}
	return err
}

func (e *Endpoint) validateRoute() error {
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

// ownFields decide what is measured and what it may cost, so Body cannot change them.
var ownFields = map[string]string{
	"model": "set Endpoint.Model", "stream": "set Endpoint.NoStream", "n": "send more requests", "best_of": "send more requests",
	"messages": "use the workload", "prompt": "use the workload", "input": "use the workload",
	"max_tokens": limitRemedy, "max_completion_tokens": limitRemedy, "max_output_tokens": limitRemedy, "n_predict": limitRemedy,
}

const limitRemedy = "set the limit in the workload, and its name with Endpoint.LimitField"

func (e *Endpoint) extraFields() (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(e.Body)) {
		if remedy, own := ownFields[name]; own {
			return nil, fmt.Errorf("Endpoint.Body (PERFTEST_BODY) may not set %q: %s", name, remedy)
		}
		var err error
		if fields[name], err = json.Marshal(e.Body[name]); err != nil {
			return nil, fmt.Errorf("Endpoint.Body field %q is not JSON (%w): give a string, number, bool, slice or map", name, err)
		}
	}
	return fields, nil
}
