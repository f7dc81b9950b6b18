package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Claims knows which machines of the tagged pools are ours: those that we
// launched, and those that a node of our Nomad names. Another cluster may use the
// same tags, and its machines would look like ours that never joined.
type Claims struct {
	// since is when this record began. Of older machines it cannot say that we
	// did not launch them.
	since time.Time
	ours  map[string]*claim
	// presumed has the machines that count on their tags alone, and unclaimed those
	// that do not count, for each pool.
	presumed, unclaimed map[*Pool][]string

	inventory *Inventory
}

type claim struct {
	at time.Time
	// provable is set while a successor would need no record to do right by it.
	provable bool
}

func newClaims(v *Inventory) Claims {
	return Claims{ours: map[string]*claim{}, presumed: map[*Pool][]string{}, unclaimed: map[*Pool][]string{}, inventory: v}
}

// admit gives those of a pool's listed machines that are members. launched has
// the ones that we have just launched.
func (c *Claims) admit(now time.Time, p *Pool, listed []provider.Member, launched map[string]time.Time) []provider.Member {
	if !p.Seen.Tagged {
		return listed
	}
	if c.since.IsZero() {
		c.since = now
	}
	var named map[string]bool
	var presumed, unclaimed []string
	members := make([]provider.Member, 0, len(listed))
	for _, m := range listed {
		if c.ours[m.ID] == nil {
			if named == nil {
				named = namedMachines(c.inventory.Nomad.Nodes)
			}
			if _, ours := launched[m.ID]; ours || named[m.MachineID] {
				c.ours[m.ID] = &claim{at: now}
			}
		}
		switch {
		case c.ours[m.ID] != nil:
		case m.State >= provider.Leaving:
			continue
		case c.mayBeOurs(now, p, m):
			m.Keep, presumed = true, append(presumed, m.ID)
		default:
			unclaimed = append(unclaimed, m.ID)
			continue
		}
		members = append(members, m)
	}
	slices.Sort(presumed)
	c.presumed[p], c.unclaimed[p] = presumed, unclaimed
	return members
}

func namedMachines(nodes []Node) map[string]bool {
	named := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		if n.MachineID != "" {
			named[n.MachineID] = true
		}
	}
	return named
}

// mayBeOurs reports whether a young machine could be of a launch that we have no
// record of, or no answer to. Counting it keeps us from launching it twice.
func (c *Claims) mayBeOurs(now time.Time, p *Pool, m provider.Member) bool {
	if m.Created.IsZero() || c.inventory.Overdue(now, m.Created) {
		return false
	}
	_, presumed := slices.BinarySearch(c.presumed[p], m.ID)
	// A launch in doubt is counted as such until it is abandoned, which after a
	// downtime is at the first reading.
	w := p.Writes.Last
	unanswered := w != nil && w.Request != nil && (!w.Open() || w.restored && now.Sub(w.At) > WriteTimeout) &&
		slices.ContainsFunc(w.Request.Offerings, func(o refusal.Offering) bool { return SameOffering(o, m.Offering) })
	return presumed || unanswered || m.Created.Before(c.since)
}

// Follow forgets the machines that are gone. It comes after nodes are matched.
func (c *Claims) Follow(now time.Time) {
	v := c.inventory
	v.former.follow(now, v)
	dropped := func(p *Pool, _ []string) bool { return !slices.Contains(v.Pools, p) }
	maps.DeleteFunc(c.presumed, dropped)
	maps.DeleteFunc(c.unclaimed, dropped)
	if len(c.ours) == 0 {
		return
	}

	absent := maps.Clone(c.ours)
	for m := range v.Members {
		if own := absent[m.ID]; own != nil {
			own.provable = m.Claimed || m.Departing()
			delete(absent, m.ID)
		}
	}
	if len(absent) == 0 || slices.ContainsFunc(v.Pools, func(p *Pool) bool { return !p.Readable() }) {
		return
	}
	for id, own := range absent {
		if own.at.IsZero() {
			own.at = now
		}
		if now.Sub(own.at).Abs() > listingLag {
			delete(c.ours, id)
		}
	}
}

// Conditions names the machines that carry our tags and are not known to be ours.
func (c *Claims) Conditions() (conditions []event.Condition) {
	for _, p := range c.inventory.Pools {
		if ids := c.unclaimed[p]; len(ids) > 0 {
			conditions = append(conditions, event.Condition{
				Kind: "unclaimed", Pool: p.Name, Machines: ids,
				Message: "machines carry this group's tags, but it has no record of launching them and no node names them, " +
					"so they are neither counted nor ended; if they are another cluster's, give that one its own capacity_group",
			})
		}
	}
	return conditions
}

// StoredClaims is what claims keep across a restart. Its JSON is a stored format.
type StoredClaims struct {
	Since time.Time `json:"since,omitzero"`
	// IDs are the machines that only this record shows to be ours.
	IDs []string `json:"ids,omitempty"`
}

// Stored leaves out the latest launches, which are stored with their pools.
func (c *Claims) Stored() StoredClaims {
	stored := StoredClaims{Since: c.since}
	if len(c.ours) == 0 {
		return stored
	}
	latest := map[string]time.Time{}
	for _, p := range c.inventory.Pools {
		maps.Copy(latest, p.unlisted.times())
	}
	for id, own := range c.ours {
		if _, withPool := latest[id]; !withPool && !own.provable {
			stored.IDs = append(stored.IDs, id)
		}
	}
	slices.Sort(stored.IDs)
	return stored
}

// Restore takes over from an earlier process, whatever pools that had.
func (c *Claims) Restore(stored StoredClaims, pools map[string]StoredPool) {
	c.since = stored.Since
	for _, id := range stored.IDs {
		c.ours[id] = &claim{}
	}
	for _, p := range pools {
		for id := range p.Launches.times() {
			c.ours[id] = &claim{}
		}
	}
}
