package gate

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Data flows one way. The packages that a command shares with go test must not need package testing.
func TestLayers(t *testing.T) {
	for pkg, banned := range map[string][]string{
		"engine": {"testing", "internal/judge", "internal/report", "internal/gate", "internal/shard"},
		"judge":  {"testing", "internal/report", "internal/engine"},
		"report": {"testing", "internal/judge", "internal/engine"},
		"gate":   {"testing", "perftest", "assertions"},
	} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../"+pkg).Output()
		require.NoError(t, err)
		deps := strings.Fields(strings.ReplaceAll(string(out), "github.com/streamslo/streamslo/", ""))
		require.Contains(t, deps, "perftest/metrics")
		for _, dep := range banned {
			assert.NotContains(t, deps, dep, pkg)
		}
	}
}
