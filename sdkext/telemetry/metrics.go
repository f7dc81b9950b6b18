package telemetry

import "github.com/prometheus/client_golang/prometheus"

const namespace = "nomad_autoscaler_capacity"

var (
	byGroup = []string{"group"}
	byPool  = []string{"group", "pool"}
	byCause = []string{"group", "pool", "class", "code"}
)

var (
	up       = gauge("up", nil, "1 while the plugin runs.")
	apiCalls = counter("api_calls_total", []string{"service", "outcome"}, "HTTP requests made.")

	noticed         = counter("notices_total", []string{"kind"}, "Notices read from the cloud's queue.")
	noticesReadable = gauge("notices_readable", nil, "1 if the last read of the queue of notices worked.")

	policyActive = gauge("policy_active", byGroup, "1 while the agent evaluates the group's policy.")
	ready        = gauge("ready", byGroup, "1 if the target tells the agent that the group is ready.")
	blocked      = gauge("blocked", byGroup, "1 while every pool of the group is held.")
	goal         = gauge("goal", byGroup, "Capacity last asked for.")
	shortfall    = gauge("shortfall", byGroup, "Part of the goal that is neither there nor on its way.")
	nomadReadAge = gauge("nomad_read_age_seconds", byGroup, "Time since Nomad's nodes were last read.")
	conditions   = gauge("conditions", []string{"group", "pool", "kind"}, "Machines that a standing condition concerns, and at least 1.")
	conditionAge = gauge("condition_age_seconds", []string{"group", "pool", "kind"}, "Time since a standing condition began.")
	pauseAge     = gauge("pause_age_seconds", []string{"group", "pool", "ends"}, "Time since an operator paused the group or the pool.")
	rejected     = gauge("policy_rejected", byGroup, "1 if the target cannot use the policy's target block.")

	outdated             = gauge("outdated", byGroup, "Machines that differ from what their pool would launch now.")
	replacementsDue      = gauge("replacements_due", byGroup, "Machines that are still to be replaced.")
	replacementsUnderway = gauge("replacements_underway", byGroup, "Machines that are being replaced within the budget.")
	interrupted          = gauge("interrupted", byGroup, "Machines that the cloud is taking back.")
	replacements         = counter("replacements_total", []string{"group", "pool", "reason"}, "Machines replaced.")

	poolInfo    = gauge("pool_info", []string{"group", "pool", "priority", "market"}, "1, with the pool's priority and market.")
	counted     = gauge("counted", byPool, "Capacity that exists or is credibly on its way.")
	running     = gauge("running", byPool, "Capacity that runs.")
	joined      = gauge("joined", byPool, "Running capacity whose nodes have joined Nomad.")
	trying      = gauge("trying", byPool, "Capacity requested again after a refusal, and not yet delivered.")
	parked      = gauge("parked", byPool, "Refused capacity that could not be withdrawn.")
	draining    = gauge("draining", byPool, "Capacity whose nodes are being drained.")
	nextTry     = gauge("next_try_seconds", byPool, "Time until the pool's first hold ends, or 0.")
	poolReadAge = gauge("read_age_seconds", byPool, "Time since the pool was last read.")
	shifted     = counter("shifted_total", byPool, "Capacity asked of the pool because another was held.")
	drains      = counter("drains_total", byPool, "Drains begun.")

	holds      = gauge("holds", byCause, "Holds in force.")
	quotas     = gauge("quota_reached", []string{"group", "pool", "quota", "region", "code"}, "1 for a quota that has lately refused the pool.")
	refusals   = counter("refusals_total", byCause, "Bursts of errors from the cloud.")
	refusalAge = gauge("refusal_age_seconds", byCause, "Time since the last refusal.")

	strategyInformed = gauge("strategy_informed", byGroup, "1 if the strategy finds a fresh record of the group in the ledger.")
	strategyWanted   = gauge("strategy_wanted", byGroup, "Highest count that a check wants.")
	strategyHeldBack = gauge("strategy_held_back", byGroup, "Size of the raise that is being held back.")
	strategyRaises   = counter("strategy_held_back_raises_total", byGroup, "Evaluations of a check that held a raise back.")
	strategyShifts   = counter("strategy_shifts_total", byGroup, "Evaluations of a check that grew the group in place of earlier chain members.")

	demandReadAge     = gauge("demand_read_age_seconds", nil, "Time since the copy of Nomad's work was last known to be complete.")
	demandNeeded      = gauge("demand_nodes_needed", byGroup, "The latest answer for nodes_needed.")
	demandWaiting     = gauge("demand_waiting_allocations", byGroup, "Allocations that wait for new nodes of the group.")
	demandUnplaceable = gauge("demand_unplaceable_allocations", byGroup, "Allocations that buy nothing in any group.")
	demandPassedOver  = gauge("demand_passed_over", byGroup, "1 while waiting work goes to later groups.")
	demandUnsure      = gauge("demand_unsure", byGroup, "1 while Nomad cannot be read in full, so that the group cannot shrink.")
)

type metric struct {
	name   string
	kind   prometheus.ValueType
	labels []string
	desc   *prometheus.Desc
	// ofDryRun is the same under a name that no alert or sum over live groups takes in.
	ofDryRun *metric
}

func gauge(name string, labels []string, help string) *metric {
	return newMetric(name, prometheus.GaugeValue, labels, help)
}

func counter(name string, labels []string, help string) *metric {
	return newMetric(name, prometheus.CounterValue, labels, help)
}

// newMetric adds the driver, so that plugins can share a statsd server.
func newMetric(name string, kind prometheus.ValueType, labels []string, help string) *metric {
	labels = append([]string{"driver"}, labels...)
	named := func(name string, ofDryRun *metric) *metric {
		return &metric{name, kind, labels, prometheus.NewDesc(name, help, labels, nil), ofDryRun}
	}
	return named(namespace+"_"+name, named(namespace+"_dry_run_"+name, nil))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
