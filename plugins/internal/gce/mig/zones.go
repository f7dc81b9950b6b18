package mig

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// layout is how a group uses its zones.
type layout struct {
	zones []string
	// even is set if new slots go to the emptiest zone, whether or not it has VMs to give.
	even bool
	// rebalances is set if the group also deletes VMs to keep the zones even.
	rebalances bool
	// searches is set if a slot that fails in one zone is tried in the others.
	searches bool
	// balanced is set if it prefers the emptiest of the zones that have VMs to give.
	balanced bool
}

// layoutOf takes Google's defaults, EVEN and PROACTIVE, for whatever is not stated.
func (p *pool) layoutOf(group *compute.InstanceGroupManager) layout {
	if p.zonal() {
		return layout{zones: []string{p.Zone}}
	}
	policy := cmp.Or(group.DistributionPolicy, &compute.DistributionPolicy{})
	var l layout
	for _, z := range policy.Zones {
		l.zones = append(l.zones, path.Base(z.Zone))
	}
	if len(l.zones) == 0 {
		l.zones = []string{""}
	}
	// An ANY group may say PROACTIVE, and still never rebalances. A shape that is
	// new to us is taken to do so, which costs less if it is wrong.
	l.even = !oneOf(policy.TargetShape, "BALANCED", "ANY", "ANY_SINGLE_ZONE")
	l.rebalances = l.even && (group.UpdatePolicy == nil || group.UpdatePolicy.InstanceRedistributionType != "NONE")
	l.searches = oneOf(policy.TargetShape, "BALANCED", "ANY") && !stateful(group)
	l.balanced = policy.TargetShape == "BALANCED"
	return l
}

// searchTime is how long a slot that has failed in one zone has to move to
// another. Google does not publish its delay, and a slot may also stay for good.
const searchTime = 2 * time.Minute

// search is a slot's way through the zones.
type search struct {
	visited, refusedIn []string
	// movedAt is when it was first seen failing, or last reached a new zone.
	movedAt time.Time
}

// allowSearch takes a refused slot for one that is still being tried, as long
// as its group may yet find it another zone. Searches are by the slot's name,
// since its ID changes with the zone.
func (p *pool) allowSearch(members []provider.Member) {
	searches, dry := map[string]*search{}, map[string]bool{}
	var searching []*provider.Member
	for i := range members {
		m, name := &members[i], path.Base(members[i].ID)
		s := p.searches[name]
		if !p.layout.searches || m.Park || m.State > provider.Starting || s == nil && m.State != provider.Refused {
			continue
		}
		s = cmp.Or(s, &search{})
		s.follow(m)
		for _, zone := range s.refusedIn {
			dry[zone] = true
		}
		searches[name] = s
		if m.State == provider.Refused && time.Since(s.movedAt) < searchTime && !slices.ContainsFunc(m.Refusals, beyondOneZone) {
			searching = append(searching, m)
		}
	}
	p.searches = searches
	p.stuck.follow(searches, len(dry) < len(p.layout.zones))
	if len(dry) < len(p.layout.zones) {
		for _, m := range searching {
			m.State = provider.Requested
		}
	}
}

// stuckSlots notices a group that sends one slot after another to a dry zone and
// leaves it there. Only a slot that stays parked then sends the next elsewhere.
type stuckSlots struct {
	// first is when a slot was first found stuck, and last when one last was.
	first, last time.Time
	again       bool
}

func (st *stuckSlots) follow(searches map[string]*search, someZoneUntried bool) {
	if st.again = false; time.Since(st.last) > 5*searchTime {
		st.first = time.Time{}
	}
	for _, s := range searches {
		// A short launch_timeout may withdraw the slot before its time is up.
		if len(s.visited) > 1 || time.Since(s.movedAt) < searchTime/2 {
			continue
		}
		if st.last = time.Now(); st.first.IsZero() {
			st.first = st.last
		}
		st.again = st.again || someZoneUntried && s.movedAt.After(st.first)
	}
}

// repairRefused reports whether the slot of a lost VM waits for its zone to have
// stock again. It does not search, so only a new slot can go elsewhere.
func (p *pool) repairRefused(group *compute.InstanceGroupManager, members []provider.Member) bool {
	// A rollout and an autoscaler park slots too, and a stateful VM has no substitute.
	return p.layout.searches && !rollingOut(group) && !p.autoscaler.mayAct() &&
		slices.ContainsFunc(members, func(m provider.Member) bool { return m.Park && m.State == provider.Refused })
}

var zoneInMessage = regexp.MustCompile(`\b[a-z]+-[a-z]+\d+-[a-z]\b`)

func (s *search) follow(m *provider.Member) {
	zone := m.Offering.Zone
	if !slices.Contains(s.visited, zone) {
		s.visited, s.movedAt = append(s.visited, zone), time.Now()
	}
	// A slot that has just moved still shows its error from the last zone.
	here := func(r refusal.Refusal) bool {
		named := zoneInMessage.FindAllString(r.Message, -1)
		return len(named) == 0 || slices.Contains(named, zone)
	}
	if m.State == provider.Refused && m.MachineID == "" && slices.ContainsFunc(m.Refusals, here) && !slices.Contains(s.refusedIn, zone) {
		s.refusedIn = append(s.refusedIn, zone)
	}
}

func beyondOneZone(r refusal.Refusal) bool { return r.Scope.Zone == "" && r.Class != refusal.Noise }
