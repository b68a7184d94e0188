package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Sharded reports whether PERFTEST_SHARD applies to t. It does to any endpoint that the test did not make
// itself, live or not: a port on loopback or a Backend may lead to a server that all shards share.
func (g *Gate) Sharded(t Target) bool {
	e := t.Endpoint
	return e != nil && g.Env.Shard.On() && (e.ServedRuns == nil || e.live()) && !g.Virtual
}

// ShardJob prepares a sharded run for [Gate.SendShard] or [Gate.Merge]. testCtx tells a test's repetitions apart.
func (g *Gate) ShardJob(testCtx context.Context, e *Endpoint, s engine.Scenario, slos []judge.SLO) (job shard.Job, err error) {
	g.noteEndpoints(Target{Endpoint: e})
	g.Test.Rerun = "PERFTEST_SHARD=merge " + g.Test.Rerun + " -count=1   # after the shards"
	switch {
	case g.Env.ReportDir == "":
		err = errors.New("PERFTEST_SHARD is set but PERFTEST_REPORT_DIR is not: set it to a directory that all the shards and the merge share")
	case len(e.upstreams()) > 0:
		err = errors.New("a run with Endpoint.Upstreams cannot be sharded, as each shard would meter a service of its own: unset PERFTEST_SHARD for this test")
	case g.Cacheable:
		err = errors.New("go test would cache this sharded run, and later report ok without making it: add -count=1")
	default:
		job.Place, err = shard.NextPlace(testCtx, g.Env.ReportDir, g.Test)
	}
	if err != nil {
		return job, errors.Join(g.Env.Err, g.Env.shardErr, err)
	}
	if job.Refused = g.check(s, fitsSLOs(s, slos), Target{Endpoint: e}); job.Refused == nil {
		job.Refused = g.Env.Shard.Divides(s)
	}
	if needed := judge.ServerMetrics(slos); job.Refused == nil && len(needed) > 0 {
		job.Refused = fmt.Errorf("SLO %s: a sharded run does not read the server's metrics: drop the SLO, or run it in one process", needed[0].Name)
	}
	if job.Refused == nil {
		job.Facts = shard.FactsOf(g.Test, s)
		maps.Copy(job.Facts, e.facts())
		if s.ExactSizes {
			job.Facts["Scenario.ExactSizes"] = "true"
		}
	}
	job.Setting, job.Scenario, job.Budget, job.EnvBudget, job.Redact = g.Env.Shard, s, e.Budget, e.EnvBudget, e.redactor().Safe
	job.About = metrics.Result{Test: g.Test, Scenario: g.describe(s), Target: e.Describe()}
	return job, nil
}

// facts describe a valid endpoint without its keys and headers, which the merge need not have.
func (e *Endpoint) facts() shard.Facts {
	var address string
	if u, err := e.ParseURL(); err == nil {
		address = u.Scheme + "://" + u.Host + strings.TrimRight(u.Path, "/")
	}
	body, _ := json.Marshal(e.Body)
	return shard.Facts{
		"Endpoint.URL":          shard.Hidden(address),
		"Endpoint.Model":        shard.Hidden(e.Model),
		"Endpoint.API":          e.Describe().API,
		"Endpoint.Body":         shard.Hidden(string(body)),
		"Endpoint.NoStream":     fmt.Sprint(e.NoStream),
		"Endpoint.Price":        strings.Replace(fmt.Sprintf("%+v", e.Price), " CacheWritePerMtok:0}", "}", 1), // as files from before that field have it
		"Endpoint.CacheControl": map[bool]string{true: "true"}[e.CacheControl],
	}
}

// SendShard sends this process's share of the job, and stores it in dir, not judged.
func (g *Gate) SendShard(ctx context.Context, job shard.Job, e Endpoint, slos []judge.SLO) (r *metrics.Result, dir string, err error) {
	return job.Send(ctx, func(ctx context.Context, share shard.Share) (*metrics.Result, error) {
		e.Price = share.Price
		e.MetricsURL = "" // the server counts every shard's requests, over a span that no one shard knows
		targets, err := g.reach(ctx, fitsAny, true, Target{Endpoint: &e})
		if err != nil {
			return nil, err
		}
		t := targets[0]
		t.ledgers, t.canStillPass = share.Ledgers, canStillPass(job.Scenario, slos)
		return t.run(ctx, job.Scenario, runOptions{prompts: &engine.Prompts{Salt: share.Salt}, share: &share})
	})
}

// Merge judges what the shards left, as [Gate.Run] judges its own run.
func (g *Gate) Merge(job shard.Job, e Endpoint, slos []judge.SLO) (*metrics.Result, error) {
	if err := errors.Join(job.Refused, g.checkBaselines(job.Scenario, slos)); err != nil {
		return nil, err
	}
	set, err := shard.Collect(job.Place, job.Facts, max(shard.MergeWithin, job.Setting.Wait))
	if err == nil {
		err = set.Close()
	}
	if err != nil {
		return nil, engine.WithReason(metrics.IncompleteShards, err)
	}
	r := set.Pooled
	r.Scenario.Workload = workloadDigest(r)
	hashWorkload(r, job.Scenario, conversations(r), slos)
	measure.Warn(r, loadWarnings(r, job.Scenario)...)
	if e.MetricsURL != "" {
		measure.Warn(r, noServerMetrics("a sharded run does not read them"))
	}
	g.published = set.Release // not before, so that a summary fails if the merge dies before its report is written
	return g.judge(r, slos), nil
}
