package status

// conditionState is the state of a group that has a kind of condition.
type conditionState struct {
	kind   string
	state  state
	reason string
}

// Each list is in order of urgency.
var (
	stuckStates = []conditionState{
		{"not_joining", "not-joining", "new machines do not join Nomad"},
		{"never_joined", "not-joining", "new machines do not join Nomad"},
		{"removal_denied", "denied", "the cloud does not let it end machines"},
		{"cannot_shrink", "cannot-shrink", "the policy asks for fewer machines, and none can go"},
	}
	restingStates = []conditionState{
		{"stays_empty", "empty", "it has no machine, and the agent asks for none"},
		{"node_down", "node-down", "it has machines whose nodes are down"},
		{"cordoned", "cordoned", "it has nodes that someone has drained or cordoned"},
		{"on_fallback", "on-fallback", "it runs on a fallback pool"},
	}
)

func byCondition(g group, states []conditionState) (d diagnosis, found bool) {
	for _, s := range states {
		for _, c := range g.Conditions {
			if c.Kind == s.kind {
				return diagnosis{s.state, s.reason, c.Since, c.Advice}, true
			}
		}
	}
	return d, false
}

const bootAdvice = "read their boot logs, and check their route to the servers and their node_class; replace ends those that have no node"

// advice says what to do next about each kind of condition that calls for anything.
var advice = map[string]string{
	"cannot_shrink":        "if one of these causes is not meant to be, remove it; the next evaluation tries again",
	"churn_capped":         "find what else sizes the pool",
	"cordoned":             "make the nodes eligible again, or end them with replace",
	"goal_unconfirmed":     "check that the policy's queries return data",
	"lease_held_elsewhere": "remove the policy from one agent, unless it is meant to stand by",
	"left_behind":          "drain and end them, or put their pool back",
	"looks_partitioned":    "check the network to the servers; if the machines are really dead, run retry",
	"never_joined":         bootAdvice,
	"node_down":            "bring their clients back, or end them with replace",
	"not_joining":          bootAdvice,
	"on_fallback":          "see to the preferred pool's refusal, if it has one; return_to_preferred moves running capacity back",
	"other_agent":          "stop one of the agents, or give both the same ledger",
	"overshoot_capped":     "add a pool; for a regional MIG, use one MIG for each zone",
	"removal_denied":       "grant what the message names, check it with validate -live, and run retry",
	"replace_waits":        "bring their clients back, or run replace again to end them undrained",
	"replacement_kept":     "take capacity_keep off the node, or move the agent to another, and it is replaced",
	rolloutStopped:         "mend the image, the refusal or the services; after a bad machine it goes on when the pool's definition changes, or on retry",
	"stays_empty":          "if the policy has a min, start one machine by hand or use nomad-demand, which can measure an empty group; if no machine is wanted, nothing",
	"unclaimed":            "end them, or give the two clusters different capacity_groups",
	"uneven_at_max":        "raise the group's maximum size in the cloud above the policy's max",
}
