package leaderboard

import (
	"os"
	"testing"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/perftest"
)

// TestLeaderboardLive is what ../workflows/leaderboard.yml runs. Put in your own providers' names, prices and limits.
func TestLeaderboardLive(t *testing.T) {
	if os.Getenv("LEADERBOARD_LIVE") != "1" {
		t.Skip("this test spends money: set LEADERBOARD_LIVE=1 to run it")
	}
	// A provider with a missing URL or key fails its own subtest, and the others go on.
	live := func(prefix string, price perftest.Price) perftest.Endpoint {
		return perftest.Endpoint{
			URL:    os.Getenv(prefix + "_URL"),
			Model:  os.Getenv(prefix + "_MODEL"),
			APIKey: os.Getenv(prefix + "_API_KEY"),
			Price:  price,
			Budget: perftest.Budget{USD: 0.50}, // for all six cells
		}
	}
	fixtures.Leaderboard(t, os.Getenv("LEADERBOARD_DIR"),
		fixtures.Provider{Name: "alder", Target: live("ALDER", perftest.Price{InputPerMtok: 0.50, OutputPerMtok: 1.50})},
		fixtures.Provider{Name: "birch", Target: live("BIRCH", perftest.Price{InputPerMtok: 0.90, OutputPerMtok: 0.90})},
		fixtures.Provider{Name: "cedar", Target: live("CEDAR", perftest.Price{InputPerMtok: 0.20, OutputPerMtok: 0.60}), RequestsPerMinute: 30},
	)
}
