package need

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// defaultInterval is the agent's, and defaultGoalTTL the targets'.
	defaultInterval = 10 * time.Second
	defaultGoalTTL  = 30 * time.Minute
	// unseenLaunchTime is how long a group with no target's record gets to buy.
	// Its machines show only once they have joined.
	unseenLaunchTime = 10 * time.Minute
	// silentFor is how long a group stays a candidate with no query. The agent asks
	// nothing while a target is not ready, and never says that a policy has gone.
	silentFor = 15 * time.Minute
	// restoredFor is how long a group that an earlier process knew has to show that it is still there.
	restoredFor = 2 * time.Minute
)

// group is the nodes that the queries with one subject are about.
type group struct {
	query query.Query
	// until is when it stops being a candidate for waiting work.
	until time.Time
	// firstAsked is zero if an earlier process knew the group.
	firstAsked time.Time
	// latest is its target's record, fresh or not, and nil if there has been none.
	latest *ledger.Members
	// answered is what its last query was told.
	answered int

	shapes  shapes
	charges charges
	bars    bars
	idle    idleTimes
}

// record gives the target's record, if it is fresh.
func (g *group) record(now time.Time) *ledger.Members {
	if g.latest != nil && g.latest.Fresh(now) {
		return g.latest
	}
	return nil
}

// countable reports whether anything says which nodes are the group's, and how
// much capacity that is.
func (g *group) countable(now time.Time) bool {
	if g.record(now) != nil {
		return true
	}
	weighted := g.latest != nil && slices.ContainsFunc(g.latest.Nodes, func(set ledger.NodeSet) bool { return set.Weight > 1 })
	return len(valuesOf(g.query.Selector)) > 0 && !weighted
}

// selectsOthers reports whether the selector, which stands in for a record that
// has gone stale, would count a node that may not be the group's.
func (g *group) selectsOthers(s *Survey, rivals []*group) bool {
	own := map[ledger.NodeKey]bool{}
	for _, set := range g.latest.Nodes {
		for _, key := range set.Keys() {
			own[key] = true
		}
	}
	return slices.ContainsFunc(bySelector(s, g.query.Selector).members, func(m member) bool {
		claims := func(rival *group) bool {
			return matches(m.Node, valuesOf(describedBy(rival.latest, rival.query.Selector)))
		}
		return !own[m.Key] && (!m.readySince.After(g.latest.Written) || slices.ContainsFunc(rivals, claims))
	})
}

func (g *group) interval() time.Duration {
	if g.latest == nil {
		return defaultInterval
	}
	return cmp.Or(g.latest.Interval, defaultInterval)
}

func (g *group) goalTTL() time.Duration {
	if g.latest == nil {
		return defaultGoalTTL
	}
	return cmp.Or(g.latest.GoalTTL, defaultGoalTTL)
}

// timeToBuy ends between the third evaluation that is told of a charge and the
// fourth, so that no charge moves while the group may be acting on it.
func (g *group) timeToBuy(now time.Time) time.Duration {
	if g.record(now) == nil {
		return unseenLaunchTime
	}
	return g.interval() * 5 / 2
}

// awaitsOthers is set while the groups that go before this one may have yet to
// send their first query.
func (g *group) awaitsOthers(now time.Time) bool {
	return g.query.Priority > 1 && now.Sub(g.firstAsked) < g.interval()/2
}

// closed is why the group is passed over for all work, or empty.
func (g *group) closed(now time.Time) string {
	switch record := g.record(now); {
	case record == nil:
		return ""
	case record.Paused:
		return "the group is paused"
	case record.Blocked:
		return "the cloud refuses the group's launches"
	default:
		return ""
	}
}

// compare orders groups as waiting work tries them. A dry run buys nothing, so it goes last.
func (g *group) compare(other *group) int {
	dry := func(g *group) int {
		if g.latest != nil && g.latest.DryRun {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(dry(g), dry(other)), cmp.Compare(g.query.Priority, other.query.Priority),
		strings.Compare(g.query.Subject(), other.query.Subject()))
}

// followDefinitions forgets the shapes that no longer say what a new node is like.
func (g *group) followDefinitions(now time.Time, s *Survey) {
	var newest uint64
	if len(s.Nodes) > 0 {
		newest = s.Nodes[0].Joined
	}
	switch record := g.record(now); {
	case g.query.Group == "":
		// Nothing else would tell an empty group of a new machine type.
		g.shapes.follow(map[string]string{selected.Pool: fmt.Sprint(g.query.Size)}, newest)
	case record == nil:
		revisions := map[string]string{selected.Pool: ""}
		for name := range g.shapes.Pools {
			revisions[name] = ""
		}
		g.shapes.follow(revisions, newest)
	case record.NodesDropped:
		revisions := map[string]string{selected.Pool: fmt.Sprint(record.Revisions)}
		maps.Copy(revisions, record.Revisions)
		g.shapes.follow(revisions, newest)
	default:
		g.shapes.follow(record.Revisions, newest)
	}
}

// shape is the group's next node.
func (g *group) shape() shape {
	if s, ok := g.shapes.known(); ok {
		return s
	}
	return described(describedBy(g.latest, g.query.Selector), g.query.Size)
}
