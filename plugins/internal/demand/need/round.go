package need

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/cluster"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

// round is one division of the waiting work among all groups.
type round struct {
	now    time.Time
	survey *Survey
	plan   *fit.Plan
	// shares are in the order in which work tries the groups.
	shares []*share
	// left is the work that has yet to be given to a group.
	left counts
	// unplaceable is the work that no group could run.
	unplaceable counts
}

// share is one group's part in a round.
type share struct {
	*group
	membership
	next shape
	// empty is a new node with its system jobs, and verdicts are its reasons against work.
	empty    *fit.Room
	verdicts map[*fit.Work]error
	closed   string
	// neverJoins is set if the group has machines past their launch_timeout, and no node.
	neverJoins bool

	// comingRooms stand for the machines on their way, and expected is the work that they take.
	comingRooms []*fit.Room
	expected    counts
	// charged is the work to buy for, and stranded what is here only because no group can take it.
	charged, stranded counts
	// nodes is how many new ones that work needs.
	nodes int
	// probe is set if work would have come here, were the group not passed over.
	probe bool
	// trying is set while an empty node is there to show whether some work fits.
	trying bool
}

func (g *group) share(now time.Time, s *Survey, m membership) *share {
	sh := &share{
		group: g, membership: m, next: g.shape(), closed: g.closed(now),
		verdicts: map[*fit.Work]error{}, expected: counts{}, charged: counts{}, stranded: counts{},
	}
	sh.empty = new(fit.Plan).Coming(sh.next.Node, s.System)
	g.idle.apply(sh.members)
	sh.neverJoins = g.record(now) != nil && len(sh.members) == 0 && sh.count > sh.coming
	if sh.neverJoins && sh.closed == "" {
		sh.closed = "none of the group's machines has joined Nomad"
	}
	return sh
}

// awaitFingerprints counts a node as still on its way while it has yet to report
// the drivers or devices that its kind has. Its work would be bought for again.
func (sh *share) awaitFingerprints(now time.Time) {
	expected := &sh.next.Node.Equipment
	sh.members = slices.DeleteFunc(sh.members, func(m member) bool {
		lacks := len(m.Drivers) < len(expected.Drivers) || len(m.Devices) < len(expected.Devices)
		starting := lacks && now.Sub(m.readySince) < fingerprintTime
		if starting {
			sh.coming += m.kind.Weight
		}
		return starting
	})
}

// sized is false while all that is known of a new node is that it may suit.
func (sh *share) sized() bool {
	has := sh.next.Node.Capacity
	return !sh.next.Node.Described || has.CPU > 0 && has.MemoryMB > 0
}

// against says why the group's new nodes could not run the work, or is nil if they may.
func (sh *share) against(w *fit.Work) error {
	err, judged := sh.verdicts[w]
	if !judged {
		if bar, barred := sh.bars[cluster.TaskGroupOf(w)]; barred {
			err = errors.New(bar.reason)
		} else if err = sh.empty.Check(w); errors.Is(err, fit.ErrUnsure) {
			err = nil
		}
		sh.verdicts[w] = err
	}
	return err
}

func (sh *share) passedOver(w *fit.Work) bool {
	return sh.closed != "" || sh.charges.overdue(cluster.TaskGroupOf(w))
}

func divide(now time.Time, s *Survey, shares []*share) *round {
	r := &round{now: now, survey: s, plan: s.plan.Fork(), shares: shares, left: countsOf(s.left), unplaceable: counts{}}
	for _, sh := range shares {
		sh.bars.review(now, s, sh.members, sh.goalTTL())
		sh.charges.review(now, sh.timeToBuy(now), s.waiting)
		r.judgeByNewestNodes(sh)
	}

	r.fillComing()
	for _, w := range s.left {
		r.charge(w.Work)
	}
	for _, sh := range shares {
		r.pack(sh)
	}
	return r
}

// judgeByNewestNodes stops a group from buying for the same work after every boot,
// when its shape suits the work and the nodes that it gets do not. One may just be sick.
func (r *round) judgeByNewestNodes(sh *share) {
	const reason = "the last two nodes that were bought for it cannot run it, though the group's earlier ones could"
	if len(sh.members) < 2 || !sh.members[0].spare() || !sh.members[1].spare() {
		return
	}
	for _, w := range r.survey.left {
		id := cluster.TaskGroupOf(w.Work)
		if c := sh.charges[id]; c == nil || sh.members[1].readySince.Before(c.began) || sh.against(w.Work) != nil {
			continue
		}
		sh.verdicts[w.Work] = errors.New(reason)
		if r.survey.AsOf.Sub(sh.members[0].readySince) >= placementTime {
			sh.bars.add(r.now, r.survey.waiting[id], reason)
			delete(sh.charges, id)
		}
	}
}

// fillComing gives each group's machines first to the work that they were bought
// for. Otherwise older work could take a GPU node's room, and another be bought.
func (r *round) fillComing() {
	for _, sh := range r.shares {
		if sh.sized() {
			for range min(sh.coming/sh.next.Weight, mostComing) {
				sh.comingRooms = append(sh.comingRooms, r.plan.Coming(sh.next.Node, r.survey.System))
			}
		}
	}
	for _, onlyOwn := range []bool{true, false} {
		for _, sh := range r.shares {
			if len(sh.comingRooms) == 0 {
				continue
			}
			offered := slices.DeleteFunc(r.left.in(r.survey.left), func(w fit.Waiting) bool {
				return sh.against(w.Work) != nil || onlyOwn != (sh.charges[cluster.TaskGroupOf(w.Work)] != nil)
			})
			rest := countsOf(r.plan.Place(offered, sh.comingRooms))
			for _, w := range offered {
				sh.expected[w.Work] += w.Count - rest[w.Work]
				r.left[w.Work] = rest[w.Work]
			}
		}
	}
}

// mostComing bounds what a damaged record can cost.
const mostComing = 100_000

// charge gives what is left of the work to one group, or to those that already have it.
func (r *round) charge(w *fit.Work) {
	id, able := cluster.TaskGroupOf(w), r.able(w)
	for _, sh := range able {
		if r.left[w] == 0 {
			sh.charges.forgive(id)
		}
		if !sh.passedOver(w) {
			break
		}
		sh.probe = true
	}

	give := func(to counts, most int) {
		if n := min(most, r.left[w]); n > 0 {
			to[w] += n
			r.left[w] -= n
		}
	}
	open := slices.DeleteFunc(slices.Clone(able), func(sh *share) bool { return sh.passedOver(w) })
	for _, sh := range open {
		give(sh.charged, sh.charges.count(id))
	}
	switch {
	case len(open) > 0:
		give(open[0].charged, math.MaxInt)
	case len(able) > 0:
		first := max(0, slices.IndexFunc(able, func(sh *share) bool { return sh.latest == nil || !sh.latest.Paused }))
		give(able[first].stranded, math.MaxInt)
	default:
		give(r.unplaceable, math.MaxInt)
	}
}

// able lists the groups whose new nodes may run the work. A group of which
// nothing is known is not tried for a device that another is known to have.
func (r *round) able(w *fit.Work) []*share {
	able := slices.DeleteFunc(slices.Clone(r.shares), func(sh *share) bool { return sh.against(w) != nil })
	equipped := func(sh *share) bool { return len(sh.next.Node.Devices) > 0 }
	if w.NeedsDevice() && slices.ContainsFunc(able, equipped) {
		able = slices.DeleteFunc(able, func(sh *share) bool { return !equipped(sh) })
	}
	return able
}

// pack finds how many new nodes the group's work needs, and remembers the charges.
func (r *round) pack(sh *share) {
	all := counts{}
	for _, part := range []counts{sh.charged, sh.stranded} {
		for w, n := range part {
			all[w] += n
		}
	}
	packing := r.plan.Pack(all.in(r.survey.left), sh.next.Node, r.survey.System)
	sh.nodes = packing.Nodes
	for _, unfit := range packing.Unfit {
		r.passOn(sh, unfit)
	}
	if len(packing.Unsure) > 0 {
		r.tryOneNode(sh, packing.Unsure)
	}

	for id := range sh.charges {
		sh.charges.set(r.now, id, sh.charged[r.survey.waiting[id].Work])
	}
	for w, n := range sh.charged {
		sh.charges.set(r.now, cluster.TaskGroupOf(w), n)
	}
	if sh.nodes == 0 {
		sh.charges.needNothing(r.now)
	}
}

// passOn is for the part of some work that has run out of distinct values in a
// group. The groups after it have yet to be packed.
func (r *round) passOn(from *share, unfit fit.Unfit) {
	w := unfit.Work
	stranded := min(unfit.Count, from.stranded[w])
	from.stranded[w] -= stranded
	from.charged[w] -= unfit.Count - stranded
	from.verdicts[w] = errors.New(unfit.Reason)
	for _, sh := range r.shares[slices.Index(r.shares, from)+1:] {
		if sh.against(w) == nil && !sh.passedOver(w) {
			sh.charged[w] += unfit.Count
			return
		}
	}
	r.unplaceable[w] += unfit.Count
}

// tryOneNode is for work that only a real node can judge. An empty one that has
// not taken it is the answer.
func (r *round) tryOneNode(sh *share, unsure []fit.Waiting) {
	var emptyFor time.Duration
	for _, m := range sh.members {
		if !sh.next.Node.Described && m.spare() {
			sh.trying, emptyFor = true, max(emptyFor, r.survey.AsOf.Sub(m.emptySince))
		}
	}
	switch {
	case emptyFor >= placementTime:
		for _, w := range unsure {
			sh.bars.add(r.now, r.survey.waiting[cluster.TaskGroupOf(w.Work)], "only some of the group's nodes could suit it, and an empty one does not")
		}
	case !sh.trying && sh.coming == 0:
		sh.nodes = max(sh.nodes, 1)
	}
}
