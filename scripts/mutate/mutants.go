package main

// mutant is the product with one safeguard taken out.
type mutant struct {
	name           string
	file, from, to string
	// verdict is part of what the simulation must then say.
	verdict string
}

const (
	whenEmpty   = "w.empty = over && (heard || w.empty)"
	killedWork  = "was killed undrained"
	overshot    = "launched past"
	demandUnmet = "demand is not met"

	planner = "sdkext/internal/plan/"
)

var mutants = []mutant{
	{
		"Terminate once the drain is complete, though tasks are still stopping",
		"sdkext/internal/nodes/work.go", "return removal.Stopping", "return removal.Ended", killedWork,
	},
	{
		"Take lost allocations for ended",
		planner + "removal/work.go", whenEmpty, whenEmpty + " || w.Has(Lost, Service, Batch) && !w.runs(true)", killedWork,
	},
	{
		"Give the tasks of a purged job no time to stop",
		planner + "removal/work.go", whenEmpty, whenEmpty + " || heard && len(w.Allocations) == 0", killedWork,
	},
	{
		"Give batch work a deadline that nobody set",
		planner + "removal/drain.go", "case d.work.Has(Wanted, Batch) || d.work.Partial:", "case false:", "that nobody set",
	},
	{
		"Skip the last look before a termination",
		"sdkext/target/terminate.go", "confirmed, err := request.Confirm(ctx, request.Members)", "confirmed, err := request.Members, error(nil)", killedWork,
	},
	{
		"Skip the last look between the calls of one termination",
		"sdkext/target/terminate.go", "pool.Terminate(ctx, request)", "pool.Terminate(ctx, step.Removal)", killedWork,
	},
	{
		"Overlook a second node of the same machine",
		planner + "removal/sharing.go", "return slices.ContainsFunc(x.build().byMachine[m.MachineID],", "return false && slices.ContainsFunc(x.build().byMachine[m.MachineID],", killedWork,
	},
	{
		"Remove uneven sets from a group that rebalances",
		planner + "placement/reduce.go", "len(p.Seen.Rebalances) == 0 ||", "true ||", killedWork,
	},
	{
		"Let an Auto Scaling group even out its zones by itself",
		planner + "placement/takein.go", "if !p.Seen.LaunchesAhead ||", "if true ||", "to even out the zones",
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
		"Take every instance with the group's tags for ours",
		planner + "inventory/claims.go", "ours || named[m.MachineID] {", "ours || true {\n_ = named", "of another cluster",
	},
	{
		"Forget which node runs the agent",
		"sdkext/internal/nodes/cluster.go", `os.Getenv("NOMAD_ALLOC_ID")`, `""`, "is the agent's own or of no pool",
	},
	{
		"Run a dry run as if it were live",
		"sdkext/target/policy.go", "b.Overrides(keyDryRun) && b.Bool(keyDryRun),", "b.Bool(keyDryRun) && false,", "a dry run made a write",
	},
	{
		"Count only the instances that EC2 already lists",
		planner + "inventory/observe.go", "p.unlisted.addTo(now, p)", "p.Seen.Members", overshot,
	},
	{
		"Repeat an unanswered launch with a new token",
		planner + "actions.go", "if !l.Repeat {", "if true {", overshot,
	},
	{
		"Leave retries out of what has been asked for",
		planner + "placement/grow.go", "s.Confirmed - s.Tally().Pursued()", "s.Confirmed - s.Tally().Count()", overshot,
	},
	{
		"Believe an error's words, and never probe a hold",
		planner + "next.go", "if probe == nil || now.Before(probe.At) {", "if true {", demandUnmet,
	},
	{
		"Put no cap on what one pool is asked for",
		planner + "inventory/overshoot.go", "return max(2*goal, goal+overshootSlack)", "return Unlimited", "launched past its cap",
	},
	{
		"Trim a surplus however often it comes back",
		planner + "inventory/churn.go", "if c.trims >= maxTrims &&", "if false &&", "was trimmed again",
	},
	{
		"Launch a stored goal that no policy has confirmed",
		planner + "goal/agent.go", "g.Agent.unconfirmed = stored, true", "g.Agent.unconfirmed = stored, false", overshot,
	},
	{
		"Pursue growth that the agent has stopped asking for",
		planner + "goal/agent.go", "|| a.MayBeCoolingDown:", "|| true:", overshot,
	},
	{
		"Replace all that is due at once, whatever the budget",
		planner + "replacement/replacements.go", "r.Config.Budget.of(machines)-leaving", "machines-leaving", overshot,
	},
	{
		"Drain all that is due at once where the budget cannot launch first",
		planner + "replace.go", "p.drainFirst(now, cause, due, len(some))", "p.drainFirst(now, cause, due, len(due))", "is past its budget",
	},
	{
		"Take a replacement for fit without a look at its drivers",
		planner + "replacement/fitness.go", `flaw(m.Node, r.Step.Drivers) == ""`, `flaw(m.Node, nil) == ""`, "a bad image cost more",
	},
	{
		"Replace outdated machines though nobody asked for it",
		planner + "replacement/due.go", "(c.Outdated || cause != inventory.Outdated", "(true || cause != inventory.Outdated", overshot,
	},
	{
		"Take the nodes of a partition for dead",
		planner + "inventory/dead.go", "lost < 2 ||", "true ||", "it went down with most",
	},
	{
		"Leave a warned machine's node at work",
		planner + "removal/forced.go", "if (m.Doomed() || m.AwaitsDrain) &&", "if m.AwaitsDrain &&", "still takes work",
	},
	{
		"Write to a pool whose lease another agent holds",
		"sdkext/ledger/lease_table.go", "if overlap(keys, agents[i].Holds) {", "if false {", "two agents write",
	},
}
