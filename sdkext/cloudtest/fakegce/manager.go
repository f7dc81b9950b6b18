package fakegce

import (
	"cmp"
	"slices"
)

// gceZoneSlots holds the slots that make up targetSize, by zone.
type gceZoneSlots map[string][]*gceSlot

// gceRollout is the state of a rolling update.
type gceRollout struct {
	maxSurge int
	// outdated slots wait for a replacement; surge slots are replacements.
	outdated, surge []*gceSlot
}

// deleteSlots removes slots and lowers the sizes that they were part of.
func (g *MIG) deleteSlots(slots []*gceSlot, cause string) {
	for _, s := range slots {
		replacement := s.action == "RECREATING" || s.replaces != nil
		switch {
		case s.deleting():
		case s.targetStatus == "STOPPED":
			g.config.Stopped--
		case s.targetStatus == "SUSPENDED":
			g.config.Suspended--
		case !replacement || !g.c.behavior.ReplacementDeleteKeepsSize:
			g.targetSize = max(g.targetSize-1, 0)
		}
		g.remove(s, cause)
	}
}

// converge brings the group to its size and shape, choosing its own victims.
// cause is as for remove.
func (g *MIG) converge(cause string) {
	byZone, size := gceZoneSlots{}, 0
	var standby []*gceSlot
	for _, s := range g.listed() {
		if s.counted() {
			byZone[s.zone] = append(byZone[s.zone], s)
			size++
		} else if g.config.ScaleOutPool && s.action == "NONE" && s.status == s.targetStatus {
			standby = append(standby, s)
		}
	}
	for _, zone := range g.zones {
		g.sortVictimsFirst(byZone[zone])
	}

	for ; size > g.targetSize; size-- {
		g.removeFirst(byZone, g.zoneToShrink(byZone), cause)
	}
	// Suspended VMs come back sooner than stopped ones, so they go first.
	slices.SortStableFunc(standby, func(a, b *gceSlot) int { return cmp.Compare(b.status, a.status) })
	for ; size < g.targetSize && len(standby) > 0; size++ {
		g.wakeStandby(byZone, standby[0])
		standby = standby[1:]
	}
	for ; size < g.targetSize; size++ {
		g.create(byZone, g.zoneToGrow(byZone))
	}
	g.attemptInBulk()
	g.rebalance(byZone, cause)
	g.advanceRollout(cause)
}

// create puts the new slot last among the victims, which costs no sorting; a
// group that has just grown into a zone does not shrink it in the same pass.
func (g *MIG) create(byZone gceZoneSlots, zone string) {
	s := g.addSlot(zone, "RUNNING")
	byZone[zone] = append(byZone[zone], s)
	if g.config.Bulk {
		g.bulk.waiting = append(g.bulk.waiting, s)
	} else {
		g.attempt(s)
	}
}

func (g *MIG) removeFirst(byZone gceZoneSlots, zone, cause string) {
	g.remove(byZone[zone][0], cause)
	byZone[zone] = byZone[zone][1:]
}

func (g *MIG) wakeStandby(byZone gceZoneSlots, s *gceSlot) {
	refill := g.addSlot(s.zone, s.targetStatus)
	s.action, s.targetStatus = "STARTING", "RUNNING"
	if s.status == "SUSPENDED" {
		s.action = "RESUMING"
	}
	byZone[s.zone] = append(byZone[s.zone], s)
	g.attempt(s)
	g.attempt(refill)
}

// worth ranks slots as the group does when it must remove one.
func (g *MIG) worth(s *gceSlot) int {
	switch {
	case g.c.behavior.RandomVictims, s.status != "RUNNING":
		return 0
	case s.action != "NONE":
		return 1
	case s.template != g.template:
		return 2
	}
	return 3
}

func (g *MIG) sortVictimsFirst(slots []*gceSlot) {
	g.w.Rand().Shuffle(len(slots), func(i, j int) { slots[i], slots[j] = slots[j], slots[i] })
	slices.SortStableFunc(slots, func(a, b *gceSlot) int { return cmp.Compare(g.worth(a), g.worth(b)) })
}

// zoneToShrink puts balance first in an EVEN group, which therefore removes a
// busy VM in one zone before a stuck slot in another.
func (g *MIG) zoneToShrink(byZone gceZoneSlots) string {
	zones := slices.DeleteFunc(slices.Clone(g.zones), func(zone string) bool { return len(byZone[zone]) == 0 })
	g.w.Rand().Shuffle(len(zones), func(i, j int) { zones[i], zones[j] = zones[j], zones[i] })
	return slices.MinFunc(zones, func(a, b string) int {
		fuller := cmp.Compare(len(byZone[b]), len(byZone[a]))
		if g.config.Shape == "EVEN" {
			return fuller
		}
		return cmp.Or(cmp.Compare(g.worth(byZone[a][0]), g.worth(byZone[b][0])), fuller)
	})
}

func (g *MIG) zoneToGrow(byZone gceZoneSlots) string {
	emptier := func(a, b string) int { return cmp.Compare(len(byZone[a]), len(byZone[b])) }
	stocked := g.zonesWithStock()
	if len(stocked) == 0 || g.c.behavior.BlindPlacement && g.config.Shape != "ANY_SINGLE_ZONE" {
		stocked = g.zones
	}
	switch g.config.Shape {
	case "BALANCED":
		return slices.MinFunc(stocked, emptier)
	case "ANY":
		return slices.MaxFunc(stocked, emptier)
	case "ANY_SINGLE_ZONE":
		if used := slices.MaxFunc(g.zones, emptier); len(byZone[used]) > 0 {
			return used
		}
		return stocked[0]
	}
	return slices.MinFunc(g.zones, emptier)
}

func (g *MIG) zonesWithStock() []string {
	return slices.DeleteFunc(slices.Clone(g.zones), func(zone string) bool { return !g.c.inStock(g.template.offering(zone)) })
}

// moveToZoneWithStock changes the zone, and so the URL, of a slot that retries.
func (g *MIG) moveToZoneWithStock(s *gceSlot) {
	flexible := g.config.Shape == "BALANCED" || g.config.Shape == "ANY"
	if !flexible || g.config.Stateful || g.c.behavior.PinnedSlots || s.action != "CREATING" {
		return
	}
	if stocked := g.zonesWithStock(); len(stocked) > 0 && !slices.Contains(stocked, s.zone) {
		s.zone = stocked[g.w.Rand().IntN(len(stocked))]
	}
}

func (g *MIG) redistributes() bool {
	return g.regional() && g.config.Shape == "EVEN" && !g.config.NoRedistribution
}

// rebalance counts slots whether or not they have a VM.
func (g *MIG) rebalance(byZone gceZoneSlots, cause string) {
	if cause != "" {
		cause = "the rebalancing that followed " + cause
	}
	for g.redistributes() && g.targetSize > 0 {
		from, to := g.zoneToShrink(byZone), g.zoneToGrow(byZone)
		dry := g.c.behavior.NoRebalanceIntoDryZone && !g.c.inStock(g.template.offering(to))
		if dry || len(byZone[from])-len(byZone[to]) <= 1 {
			return
		}
		g.removeFirst(byZone, from, cause)
		g.create(byZone, to)
	}
}

func (g *MIG) startRollout(maxSurge int) {
	for _, s := range g.rollout.surge {
		g.remove(s, "")
	}
	g.rollout = gceRollout{maxSurge: maxSurge}
	for _, s := range g.listed() {
		if s.counted() && maxSurge > 0 {
			g.rollout.outdated = append(g.rollout.outdated, s)
		}
	}
	g.advanceRollout("")
}

// advanceRollout drops the replacements that are no longer needed and starts
// as many as the surge allows.
func (g *MIG) advanceRollout(cause string) {
	r := &g.rollout
	for _, s := range r.surge {
		switch {
		case s.replaces == nil:
		case s.replaces.deleting():
			g.remove(s, cause)
		case s.deleting():
			r.outdated = append(r.outdated, s.replaces)
		}
	}
	r.surge = slices.DeleteFunc(r.surge, func(s *gceSlot) bool { return s.replaces == nil || s.deleting() })
	for len(r.surge) < r.maxSurge && len(r.outdated) > 0 {
		old := r.outdated[0]
		r.outdated = r.outdated[1:]
		if !old.deleting() {
			s := g.addSlot(old.zone, "RUNNING")
			s.replaces = old
			r.surge = append(r.surge, s)
			g.attempt(s)
		}
	}
}

func (g *MIG) finishReplacement(s *gceSlot) {
	if s.replaces != nil {
		g.remove(s.replaces, "")
		s.replaces = nil
		g.advanceRollout("")
	}
}
