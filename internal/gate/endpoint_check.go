package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
)

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

func fitsHeader(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

func (e *Endpoint) validate() error {
	if err := measure.ValidPrice(e.Price); err != nil {
		return err
	}
	if err := budget.Validate("Endpoint.Budget", e.Budget, e.Price); err != nil {
		return err
	}
	if e.EnvBudget != nil {
		if err := budget.Validate("the environment's budget", e.EnvBudget.Limit, e.Price); err != nil {
			return err
		}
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
	case !fitsHeader(e.APIKey):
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
	for name, values := range e.Header {
		if !headerName.MatchString(name) {
			return errors.New("Endpoint.Header has a name that is not valid: use letters, digits and hyphens")
		}
		if !fitsHeader(strings.Join(values, "")) {
			return fmt.Errorf("Endpoint.Header %s has a line break or other control character: remove it", name)
		}
	}
	_, err := e.extraFields()
	return err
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
