package need

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/query"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// mostNamed and longestText keep a record small enough to store.
	mostNamed   = 20
	longestText = 300
)

// answer adds up a group's share. With doubt, nothing is taken off.
func (r *round) answer(sh *share, q query.Query, doubt string) ledger.Need {
	n := ledger.Need{Count: sh.count, Unsure: doubt, New: sh.nodes * sh.next.Weight}
	spare, removable := sh.spare(r.survey.AsOf, q.IdleDelay)
	unused := sh.unusedComing()
	inUse := len(sh.members) - spare + sh.coming/sh.next.Weight - unused + sh.nodes
	headroom := q.Headroom.Nodes + int(math.Ceil(float64(inUse)*q.Headroom.Percent/100))
	n.New += max(0, headroom-spare-unused) * sh.next.Weight
	if sh.probe && sh.closed != "" && !sh.latest.Paused {
		n.New = max(n.New, 1)
	}
	if sh.neverJoins {
		// Each launch_timeout would otherwise buy for all the work again.
		n.New = min(n.New, max(0, 1-sh.coming))
	}
	if doubt == "" && !sh.trying {
		for _, weight := range removable[:min(len(removable), max(0, spare-headroom))] {
			n.Idle += weight
		}
	}

	// Idle nodes that do not suit the work would cancel out the new ones that do.
	// So the group grows first, unless they may be what holds it at its max.
	if n.New > 0 && n.Idle > 0 {
		if sh.probe && sh.closed == "" {
			n.New = 0
		} else {
			n.Idle = 0
		}
	}
	n.Needed = max(0, n.Count+n.New-n.Idle)
	n.PassedOver = sh.closed
	if n.PassedOver == "" && sh.probe && len(sh.stranded) == 0 {
		n.PassedOver = "the group did not grow when asked: it is at its max, in a cooldown or not ready"
	}
	n.Waiting, n.Unplaceable = r.waitingFor(sh), r.unplaceableFor(sh)
	return n
}

// spare counts the empty nodes that no waiting work needs, and gives the weights
// of those that may go, lightest first.
func (sh *share) spare(asOf time.Time, idleDelay time.Duration) (spare int, removable []int) {
	for _, m := range sh.members {
		if !m.spare() {
			continue
		}
		if spare++; !m.kind.Kept && asOf.Sub(m.emptySince) >= idleDelay {
			removable = append(removable, m.kind.Weight)
		}
	}
	slices.Sort(removable)
	return spare, removable
}

// unusedComing counts the machines on their way that no waiting work needs.
func (sh *share) unusedComing() int {
	unused := sh.coming / sh.next.Weight
	if !sh.sized() && len(sh.charged)+len(sh.stranded) > 0 {
		return max(0, unused-1)
	}
	for _, room := range sh.comingRooms {
		if room.Placed() > 0 {
			unused--
		}
	}
	return unused
}

func (r *round) waitingFor(sh *share) ledger.WorkList {
	var all []ledger.Work
	for _, w := range r.survey.left {
		if n := sh.expected[w.Work] + sh.charged[w.Work] + sh.stranded[w.Work]; n > 0 {
			all = append(all, named(w.Work, n, ""))
		}
	}
	return listOf(all)
}

func (r *round) unplaceableFor(sh *share) ledger.WorkList {
	all := slices.Clone(r.survey.Abandoned)
	for _, w := range r.unplaceable.in(r.survey.left) {
		reason := "it has run out of the distinct values that it needs"
		if err := sh.against(w.Work); err != nil {
			reason = err.Error()
		}
		all = append(all, named(w.Work, w.Count, reason))
	}
	return listOf(all)
}

func named(w *fit.Work, allocations int, reason string) ledger.Work {
	return ledger.Work{Namespace: w.Namespace, Job: w.Job, TaskGroup: w.Group, Allocations: allocations, Reason: reason}
}

func listOf(all []ledger.Work) ledger.WorkList {
	list := ledger.WorkList{TaskGroups: len(all)}
	for _, w := range all {
		list.Allocations += w.Allocations
	}
	slices.SortStableFunc(all, func(a, b ledger.Work) int { return cmp.Compare(b.Allocations, a.Allocations) })
	for _, w := range all[:min(len(all), mostNamed)] {
		for _, text := range []*string{&w.Job, &w.TaskGroup, &w.Reason} {
			if len(*text) > longestText {
				*text = (*text)[:longestText] + "..."
			}
		}
		list.Named = append(list.Named, w)
	}
	return list
}

// percent is how much of the group's CPU or memory is allocated. What runs on a
// draining node counts against the nodes that stay, since it may move to them.
func (sh *share) percent(s *Survey, q query.Query) float64 {
	of := func(r fit.Resources) int { return r.CPU }
	if q.Metric == query.MemoryPercent {
		of = func(r fit.Resources) int { return r.MemoryMB }
	}
	var used, capacity int
	selector := valuesOf(describedBy(sh.latest, q.Selector))
	for _, m := range sh.members {
		if matches(m.Node, selector) {
			used, capacity = used+of(m.running), capacity+of(m.Capacity)
		}
	}
	for i := range s.Nodes {
		if n := &s.Nodes[i]; n.Draining && n.Busy && matches(n, selector) {
			used += of(s.uses[i].running)
		}
	}
	if capacity > 0 {
		// The strategy multiplies by the target's joined nodes, which may be ahead of ours.
		capacity += sh.unseen / sh.next.Weight * of(sh.next.Node.Capacity)
		return 100 * float64(used) / float64(capacity)
	}

	// An empty pool is full as soon as work waits for it, so that it can start from zero.
	for _, w := range s.left {
		if sh.against(w.Work) == nil {
			return 100
		}
	}
	return 0
}
