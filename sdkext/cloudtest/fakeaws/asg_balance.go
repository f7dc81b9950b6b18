package fakeaws

import (
	"cmp"
	"slices"
	"time"
)

// asgRebalanceWindow is how long one real group ran above its desired capacity
// between the two halves of a rebalancing.
const asgRebalanceWindow = 23 * time.Second

// Rebalanced returns how many members the group has terminated to even out its
// zones or markets. It launches first, and 23 seconds later ends whatever then
// exceeds the desired capacity. A client whose own termination caused the
// imbalance gets no such time, and is blamed for the harm.
func (g *ASG) Rebalanced() int {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	return g.rebalanced
}

// UpsetByLossOf reports whether a client that terminated the member, and lowered
// the desired capacity with it, would be blamed for an imbalance.
func (g *ASG) UpsetByLossOf(id string) bool {
	g.region.w.Lock()
	defer g.region.w.Unlock()
	m := g.region.groupMembers[id]
	state, before := m.lifecycleState, g.skew()
	g.update(m, asgTerminating, m.protected)
	g.config.Desired -= m.units()
	upset := g.upsetsZones(before) && g.runs("AZRebalance") || g.upsetsMarkets(m)
	g.config.Desired += m.units()
	g.update(m, state, m.protected)
	return upset
}

func byZoneCapacity(a, b *asgZone) int       { return cmp.Compare(a.capacity, b.capacity) }
func emptiestZone(zones []*asgZone) *asgZone { return slices.MinFunc(zones, byZoneCapacity) }
func fullestZone(zones []*asgZone) *asgZone  { return slices.MaxFunc(zones, byZoneCapacity) }

func (g *ASG) skew() int { return fullestZone(g.zones).capacity - emptiestZone(g.zones).capacity }

// wanted gives a market's part of the desired capacity. Fractions go to On-Demand.
func (g *ASG) wanted(m Market) int {
	c, onDemand := g.config, g.config.Desired
	if c.Market == Spot {
		base := min(c.OnDemandBase, c.Desired)
		onDemand = base + ((c.Desired-base)*c.OnDemandPercent+99)/100
	}
	if m == Spot {
		return c.Desired - onDemand
	}
	return onDemand
}

// beyondShare gives the units by which a market exceeds its part.
func (g *ASG) beyondShare(m Market) int {
	if m == Spot {
		return g.capacity - g.onDemand - g.wanted(Spot)
	}
	return g.onDemand - g.wanted(OnDemand)
}

func (g *ASG) mixesMarkets() bool {
	return g.config.Market == Spot && g.config.OnDemandBase+g.config.OnDemandPercent > 0
}

// shortMarket is where the next launch goes.
func (g *ASG) shortMarket() Market {
	if g.mixesMarkets() && (g.beyondShare(OnDemand) < 0 || g.wanted(Spot) == 0) {
		return OnDemand
	}
	return g.config.Market
}

func otherMarket(m Market) Market {
	if m == Spot {
		return OnDemand
	}
	return Spot
}

// misplaced gives the units that belong in the short market and run in the other.
func (g *ASG) misplaced() int {
	if short := g.shortMarket(); g.mixesMarkets() {
		if units := min(-g.beyondShare(short), g.beyondShare(otherMarket(short))); units >= g.heaviest {
			return units
		}
	}
	return 0
}

func (g *ASG) upsetsZones(skewBefore int) bool { return g.skew() > max(skewBefore, g.heaviest) }

// upsetsMarkets is asked once the member has stopped counting.
func (g *ASG) upsetsMarkets(m *asgMember) bool {
	return g.misplaced() > 0 && m.market == g.shortMarket()
}

func (g *ASG) zonesUneven() bool {
	return (g.skew() > g.heaviest || g.strays() > 0) && g.runs("AZRebalance")
}

func (g *ASG) mayRebalance() bool {
	settled := g.inFlight == 0 && g.capacity >= g.config.Desired && g.capacity-g.config.Desired < g.heaviest
	return settled && (g.zonesUneven() || g.misplaced() > 0) && g.runs("Launch") && g.runs("Terminate")
}

func (g *ASG) planRebalance() {
	if g.skew() <= g.heaviest && g.misplaced() == 0 {
		g.skewedBy = ""
	}
	if g.rebalancing || !g.mayRebalance() {
		return
	}
	g.rebalancing = true
	g.region.w.After(g.region.w.Delays().Retry, func() {
		g.rebalancing = false
		if g.mayRebalance() {
			g.rebalance()
		}
		g.react()
	})
}

// rebalance launches first, so a zone without stock makes a full group log failures.
func (g *ASG) rebalance() {
	fullest, inExcess := fullestZone(g.zones), otherMarket(g.shortMarket())
	what, into, units := "AZRebalance", []*asgZone{emptiestZone(g.zones)}, g.skew()/2
	makesWay := func(m *asgMember) bool { return m.zone == fullest }
	if g.strays() > 0 {
		into, units = g.zones, g.strays()
		makesWay = func(m *asgMember) bool { return slices.Contains(g.lostZones, m.zone) }
	}
	if g.misplaced() > 0 {
		what, into, units = "the group's On-Demand ratio", g.zones, g.misplaced()
		makesWay = func(m *asgMember) bool { return m.market == inExcess }
	}
	movable := 0
	for _, m := range g.members {
		if makesWay(m) && m.lifecycleState == asgInService && !m.protected {
			movable += m.units()
		}
	}
	if g.launch(into, min(movable, units)) == 0 {
		return
	}
	if g.skewedBy != "" {
		g.rebalanced += g.removeExcess(makesWay, what+", after the group was unbalanced by "+g.skewedBy, asgScaleInCause)
		return
	}
	g.rebalancing = true
	g.region.w.After(asgRebalanceWindow, func() {
		g.rebalancing = false
		g.rebalanced += g.removeExcess(makesWay, "", asgScaleInCause)
		g.react()
	})
}

// RemoveZone takes a zone, or the ID of a subnet, out of the group. Unless
// AZRebalance is suspended, the group moves its members out of a zone that it has
// lost, as it does to even out its zones.
func (g *ASG) RemoveZone(place string) {
	g.operate(func() {
		i := slices.IndexFunc(g.zones, func(z *asgZone) bool { return z.subnet.id == place || z.subnet.zone == place })
		if i < 0 || len(g.zones) == 1 {
			g.region.w.Failf("%s cannot be taken out of group %s", place, g.config.Name)
			return
		}
		removed := g.zones[i]
		g.zones = slices.Delete(slices.Clone(g.zones), i, i+1)
		if !slices.Contains(g.zoneNames(), removed.subnet.zone) {
			g.lostZones = append(g.lostZones, removed)
		}
	})
}

// strays gives the units that run in zones which the group has lost.
func (g *ASG) strays() (units int) {
	for _, z := range g.lostZones {
		units += z.capacity
	}
	return units
}

// replaceAtRisk is capacity rebalancing: it launches past the desired capacity,
// and terminates the member once the new one is in service.
func (g *ASG) replaceAtRisk(m *asgMember) {
	if !g.config.CapacityRebalance || m.market != Spot || m.atRisk {
		return
	}
	m.atRisk = true
	w := g.region.w
	var replacement *asgMember
	var step func()
	step = func() {
		switch {
		case !m.counts():
		case replacement != nil && replacement.lifecycleState == asgInService:
			g.terminate(m, "", "an instance was taken out of service in response to an EC2 instance rebalance recommendation")
		case replacement != nil && replacement.pending():
			w.After(time.Second, step)
		case g.runs("Launch") && g.launch(g.zones, 1) > 0:
			replacement = g.members[len(g.members)-1]
			w.After(time.Second, step)
		default:
			w.After(max(w.Delays().Retry, time.Second), step)
		}
	}
	w.After(g.region.behavior.ASGReaction+w.Delays().Create, step)
}
