package metrics

// A Reason says why a [Verdict] is not a pass. Programs should test it, and not the wording of the Detail.
type Reason string

// The reasons. Later versions may add more.
const (
	ReasonBreach         Reason = "breach"           // the statistic is past its limit
	ReasonFailedRequests Reason = "failed-requests"  // requests failed, and no SLO allows that
	ReasonInvalid        Reason = "invalid"          // the SLO itself has a mistake
	ReasonMissingData    Reason = "missing-data"     // the replies lack what the statistic needs
	ReasonTooFewSamples  Reason = "too-few-samples"  // more requests, or more stored runs, are needed
	ReasonTooClose       Reason = "too-close"        // a statistical test could not decide on this many requests
	ReasonCutShort       Reason = "cut-short"        // the run is incomplete
	ReasonStoppedEarly   Reason = "stopped-early"    // the SLO needs a whole run, and StopWhenDecided ended it
	ReasonSlowGenerator  Reason = "slow-generator"   // the load generator's own delay could explain the result
	ReasonBuffered       Reason = "buffered"         // the SLO holds only on tokens whose pace was not seen
	ReasonNotComparable  Reason = "not-comparable"   // the replies' lengths could explain a comparison
	ReasonLoadNotReached Reason = "load-not-reached" // a step of a sweep or search did not put its load on the server
	ReasonWarnings       Reason = "warnings"         // the run has warnings that NoWarnings does not allow
	ReasonTestFailed     Reason = "test-failed"      // the run passed, and its test then failed in another way
	ReasonBaseline       Reason = "baseline"         // the baseline could not be read, used or written
)

// A Subject says what a [Verdict] is about, if that is not an SLO.
type Subject string

// The subjects of the verdicts that a run gets whatever its SLOs are.
const (
	SubjectRun      Subject = "run"      // whether the run was complete
	SubjectFailures Subject = "failures" // the failed requests that no SLO judged
	SubjectLoad     Subject = "load"     // whether a step of a sweep or search reached and sustained its load
	SubjectBase     Subject = "base"     // the run on the other side of a comparison
	SubjectCheck    Subject = "check"    // one of the checks of fixtures.Audit
	SubjectTest     Subject = "test"     // the rest of the test, after its runs
)

// An IncompleteReason says why a run was cut short.
type IncompleteReason string

// The reasons. Later versions may add more.
const (
	IncompleteBadInput   IncompleteReason = "bad-input"  // the run was refused, or its workload returned an error
	IncompleteBudget     IncompleteReason = "budget"     // a budget ran out, or a reply overran its reservation
	IncompleteDeadline   IncompleteReason = "deadline"   // go test's -timeout was about to expire
	IncompleteCancelled  IncompleteReason = "cancelled"  // its context ended, or the process was told to stop
	IncompleteFailures   IncompleteReason = "failures"   // the first requests all failed
	IncompleteGenerator  IncompleteReason = "generator"  // this machine ran out of file descriptors or ports
	IncompleteSimulation IncompleteReason = "simulation" // virtual time got stuck, or the real network was used
	IncompleteUnfinished IncompleteReason = "unfinished" // the file stands in for a run that is going on, or was killed
	IncompleteShards     IncompleteReason = "shards"     // the shards did not start together, or are not merged yet
)

// A WarningKind says what one of a [Result]'s warnings is about.
type WarningKind string

// The kinds of warning. Later versions may add more.
const (
	WarningLongOutput    WarningKind = "long-output"    // replies ran past their length limit
	WarningShortOutput   WarningKind = "short-output"   // replies were under half the length asked for
	WarningBlankOutput   WarningKind = "blank-output"   // replies were only white space
	WarningNoAnswer      WarningKind = "no-answer"      // replies were only reasoning
	WarningTextless      WarningKind = "textless"       // the server counted tokens that had no text
	WarningFinishReason  WarningKind = "finish-reason"  // replies ended for a reason that is known neither as good nor as bad
	WarningUndercounted  WarningKind = "undercounted"   // usage counted far fewer tokens than were streamed
	WarningBuffered      WarningKind = "buffered"       // buffering may hide a breach of an SLO that passed
	WarningCachedPrompts WarningKind = "cached-prompts" // the server had the prompts in its cache before the run
	WarningLongInput     WarningKind = "long-input"     // the server counted far more input than was sent
	WarningShortInput    WarningKind = "short-input"    // the server counted far less input than was sent
	WarningEstimated     WarningKind = "estimated"      // replies had no token counts
	WarningBundled       WarningKind = "bundled"        // events carried several tokens each
	WarningResent        WarningKind = "resent"         // requests were sent a second time
	WarningLoad          WarningKind = "load"           // the server did not get the load that was declared
	WarningOverload      WarningKind = "overload"       // the server served much less than the rate offered
	WarningReversedSLO   WarningKind = "reversed-slo"   // an SLO passes the worse things get
	WarningVacuousSLO    WarningKind = "vacuous-slo"    // an SLO allows every request to fail
	WarningWarmupFailed  WarningKind = "warmup-failed"  // warm-up requests failed
	WarningNotCancelled  WarningKind = "not-cancelled"  // replies ended before their users could cancel
	WarningPrice         WarningKind = "price"          // a list price is missing
	WarningEarlyStop     WarningKind = "early-stop"     // StopWhenDecided cannot pass this run early
	WarningClustered     WarningKind = "clustered"      // breaches were not independent, as Confidence assumes
	WarningSlowGenerator WarningKind = "slow-generator" // the load generator fell behind its schedule
	WarningColdServer    WarningKind = "cold-server"    // the server was still loading just before the run
	WarningModel         WarningKind = "model"          // the model is not set, or the server does not list it
	WarningServerMetrics WarningKind = "server-metrics" // Endpoint.MetricsURL gave no figures
	WarningUnreachable   WarningKind = "unreachable"    // a simulated service did not reach an upstream
	WarningClockSkew     WarningKind = "clock-skew"     // the shards' clocks disagree
)
