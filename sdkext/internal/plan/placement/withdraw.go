package placement

import (
	"cmp"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// Withdrawal is the requests to take back from one pool.
type Withdrawal struct {
	Members []*inventory.Member
	Unnamed int
}

// request is an unfilled member, or with a nil member one unnamed unit.
type request struct {
	pool     *inventory.Pool
	member   *inventory.Member
	weight   int
	standing inventory.Standing
	// lost is set if the cloud is replacing a machine with it.
	lost bool
	// load is what its zone, and later its pool, holds while the request is there.
	load int
}

// Withdrawals picks the requests to take back: refused ones, so that the cloud's
// group settles and stale demand does not launch later, and any beyond the goal.
func Withdrawals(s Situation) map[*inventory.Pool]Withdrawal {
	total := s.Tally()
	if total.Unfilled() == 0 {
		return nil
	}
	requests, limits := withdrawable(s, total)

	// Requests for lost machines stay until a scale-in or a running replacement
	// makes them needless.
	needless := -max(0, max(s.Filled, s.Goal)-total.Running)
	for _, r := range requests {
		if r.lost {
			needless += r.weight
		}
	}
	excess := map[inventory.Standing]int{
		inventory.Parked: inventory.Unlimited, inventory.Trying: total.Pursued() - s.Goal, inventory.Coming: total.Count() - s.Goal,
	}

	chosen := map[*inventory.Pool]Withdrawal{}
	for _, r := range requests {
		if r.weight > min(excess[r.standing], limits[r.pool]) || r.lost && r.weight > needless {
			continue
		}
		excess[r.standing] -= r.weight
		limits[r.pool] -= r.weight
		if r.lost {
			needless -= r.weight
		}
		w := chosen[r.pool]
		if r.member != nil {
			w.Members = append(w.Members, r.member)
		} else {
			w.Unnamed++
		}
		chosen[r.pool] = w
	}
	return chosen
}

// withdrawable gives the group's requests, first to go first, and how many
// units each pool can let go.
func withdrawable(s Situation, total inventory.Tally) (requests []request, limits map[*inventory.Pool]int) {
	limits = map[*inventory.Pool]int{}
	for _, p := range s.Pools {
		t := p.Tally()
		if t.Unfilled() == 0 || p.Seen.NoRemoval != "" {
			continue
		}
		// Deleting a rollout's stuck replacement would lower the size all the same.
		limits[p] = min(t.Size-t.Machines, t.Size-t.Draining-p.Seen.Min)
		own := requestsOf(p, t)
		if total.Count() < s.Goal && s.Access(p).Spills {
			own = slices.DeleteFunc(own, func(r request) bool { return r.standing == inventory.Parked })
		}
		requests = append(requests, own...)
	}
	slices.SortStableFunc(requests, func(a, b request) int {
		return cmp.Or(cmp.Compare(a.standing, b.standing), cmp.Compare(b.pool.Priority, a.pool.Priority), cmp.Compare(b.load, a.load))
	})
	return requests, limits
}

// requestsOf lists what could be withdrawn without harm, fullest zone first.
func requestsOf(p *inventory.Pool, t inventory.Tally) (requests []request) {
	slots := p.ZoneSlots()
	for _, m := range p.Members {
		if s := m.Standing(); m.State <= provider.Refused && s <= inventory.Coming && !m.Keep && !m.Claimed {
			requests = append(requests, request{p, m, m.Weight, s, m.Park, slots[m.Offering.Zone]})
			slots[m.Offering.Zone]--
		}
	}
	slices.SortStableFunc(requests, func(a, b request) int { return cmp.Compare(b.load, a.load) })
	if p.Seen.CanLower {
		lost := min(t.Unnamed, max(0, p.Size.Peak-t.Machines))
		for i := range t.Unnamed {
			requests = append(requests, request{pool: p, weight: 1, standing: p.Requests.UnnamedStanding(), lost: i >= t.Unnamed-lost})
		}
	}

	load := t.Pursued()
	for i := range requests {
		requests[i].load = load
		if requests[i].standing != inventory.Parked {
			load -= requests[i].weight
		}
	}
	return requests
}
