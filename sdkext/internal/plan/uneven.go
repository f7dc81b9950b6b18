package plan

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/placement"
)

// One real group ended a machine 23 seconds after launching its replacement, so
// these two together must stay well below that.
const (
	// unevenPoll is the pace of reads while a pool is uneven, which can be for days.
	unevenPoll = 5 * time.Second
	// unevenNomadWait is the longest that Nomad may then take over a reply.
	unevenNomadWait = 10 * time.Second
)

// takeIns has the time of each pool's last take-in, so that one which the cloud
// refuses is not sent again at once.
type takeIns map[string]time.Time

func (t takeIns) next(now time.Time, v *inventory.Inventory, goal int) *inventory.Launch {
	for _, p := range v.Pools {
		if l := placement.TakeIn(now, p); l != nil && now.Sub(t[p.ID]).Abs() >= inventory.PollInterval && !endless(l, goal) {
			return l
		}
	}
	return nil
}

// endless reports whether take-ins have reached the cap on overshoot for a machine
// in a retired zone. While that cannot be drained, the cloud launches for it again and again.
func endless(l *inventory.Launch, goal int) bool {
	return l.Request.Size > inventory.OvershootCap(goal) && l.Pool.Churn.Capped() &&
		slices.ContainsFunc(l.Pool.Members, func(m *inventory.Member) bool { return l.Pool.Retired(m.Offering.Zone) })
}

func (p *pass) takeIn(l *inventory.Launch) {
	p.takeIns[l.Pool.ID] = p.host.Now()
	p.launch(l)
}

func atMax(p *inventory.Pool) bool { return p.Seen.Max != nil && p.Size.Units >= *p.Seen.Max }

// mayLaunchAhead reports whether the pool must be watched for a machine to take in.
func mayLaunchAhead(p *inventory.Pool) bool { return !atMax(p) && inventory.Uneven(p, p.Members) }

// LongestNomadWait is how long the host may wait for a reply of Nomad's, or zero
// if the group can afford any wait.
func LongestNomadWait(g *Group) time.Duration {
	if g != nil && slices.ContainsFunc(g.inventory.Pools, mayLaunchAhead) {
		return unevenNomadWait
	}
	return 0
}

// unwatched gives the uneven pools that the slow steps of a pass have kept from being read.
func (r reader) unwatched(now time.Time) []*inventory.Pool {
	return slices.DeleteFunc(slices.Clone(r.group.inventory.Pools), func(p *inventory.Pool) bool {
		return now.Sub(inventory.Latest(r.began, r.readAt[p])) <= unevenPoll || !p.Readable() || !mayLaunchAhead(p)
	})
}

// watchUneven shortens the wait for the next pass while any pool may launch ahead.
func watchUneven(v *inventory.Inventory, mode Mode, wait time.Duration) time.Duration {
	if mode == Active && (wait == 0 || wait > unevenPoll) && slices.ContainsFunc(v.Pools, mayLaunchAhead) {
		return unevenPoll
	}
	return wait
}

// unevenAtMax names the pools in which a machine launched ahead could not be taken in.
func unevenAtMax(v *inventory.Inventory) (conditions []event.Condition) {
	for _, p := range v.Pools {
		if t := p.Tally(); atMax(p) && t.Unfilled() == 0 && inventory.Uneven(p, p.Members) {
			conditions = append(conditions, event.Condition{
				Kind: "uneven_at_max", Pool: p.Name,
				Message: "the pool's zones or markets are uneven and it is at the cloud's maximum size, " +
					"so the cloud may end machines without a drain to even it out; raise that maximum",
			})
		}
	}
	return conditions
}
