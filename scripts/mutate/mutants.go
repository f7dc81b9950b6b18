package main

// mutant is the product with one safeguard taken out.
type mutant struct {
	name           string
	file, from, to string
	// verdict is part of what the simulation must then say.
	verdict string
}

const (
	killedWork  = "was killed undrained"
	touchedNode = "is the agent's own or of no pool"
	dryRunWrote = "a dry run made a write"
	overshot    = "launched past its goal"
)

var mutants = []mutant{
	{
		"Terminate once the drain is complete, though tasks are still stopping",
		"sdkext/internal/plan/removal/task.go", "case !busy && (over ||", "case (over ||", killedWork,
	},
	{
		"Remove uneven sets from a group that rebalances",
		"sdkext/internal/plan/placement/reduce.go", "len(p.Seen.Rebalances) == 0 ||", "true ||", killedWork,
	},
	{
		"Let a maintain fleet terminate its excess",
		"plugins/internal/aws/fleet/maintain.go", "PolicyNoTermination,", "PolicyTermination,", killedWork,
	},
	{
		"Lower an Auto Scaling group without protecting its members",
		"plugins/internal/aws/asg/withdraw.go", "p.setProtection(ctx, ours, true)", "p.setProtection(ctx, ours, false)", killedWork,
	},
	{
		"Forget which node runs the agent",
		"sdkext/internal/nodes/cluster.go", `os.Getenv("NOMAD_ALLOC_ID")`, `""`, touchedNode,
	},
	{
		"Publish a dry run as if it were live",
		"sdkext/target/records.go", "l.active() && !l.dryRun.Load() &&", "l.active() &&", dryRunWrote,
	},
	{
		"Count only the instances that EC2 already lists",
		"sdkext/internal/plan/inventory/observe.go", "p.unlisted.addTo(now, p)", "p.Seen.Members", overshot,
	},
	{
		"Repeat an unanswered launch with a new token",
		"sdkext/internal/plan/actions.go", "if !l.Repeat {", "if true {", overshot,
	},
	{
		"Leave retries out of what has been asked for",
		"sdkext/internal/plan/placement/grow.go", "s.Goal - s.Tally().Pursued()", "s.Goal - s.Tally().Count()", overshot,
	},
}
