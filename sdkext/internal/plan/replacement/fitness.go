package replacement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
)

// fingerprintTime is how long a new node may take to find its drivers.
const fingerprintTime = time.Minute

const ineligible = "is not eligible for work"

// flaw says why the node cannot take over from ones with the drivers, or is empty.
func flaw(n *inventory.Node, drivers []string) string {
	for _, driver := range drivers {
		if !slices.Contains(n.Drivers, driver) {
			return fmt.Sprintf("lacks a healthy %q driver", driver)
		}
	}
	if !n.Eligible {
		return ineligible
	}
	return ""
}

func flawed(r *Replacements) []*inventory.Member {
	return slices.DeleteFunc(r.Newest(), func(m *inventory.Member) bool { return flaw(m.Node, r.Step.Drivers) == "" })
}

// Ready gives the units of the replacements that are fit to take over, once all are.
func (r *Replacements) Ready() int {
	if r.Step == nil || r.Step.Phase != launching || r.joinedAt.IsZero() || len(flawed(r)) > 0 {
		return 0
	}
	return r.inventory.Ahead
}

// Unfit stops the rollout if replacements have had their time to become fit, and
// gives those that have not.
func (r *Replacements) Unfit(now time.Time) []*inventory.Member {
	if r.Step == nil || r.joinedAt.IsZero() || now.Sub(r.joinedAt) < fingerprintTime {
		return nil
	}
	// A start-up script may make a node eligible only once it has done its work.
	unfit := slices.DeleteFunc(flawed(r), func(m *inventory.Member) bool {
		return flaw(m.Node, r.Step.Drivers) == ineligible && now.Sub(r.joinedAt) < r.Config.LaunchTimeout
	})
	if len(unfit) > 0 {
		r.reject(now, unfit[0].ID+" "+flaw(unfit[0].Node, r.Step.Drivers), unfit)
	}
	return unfit
}

// Newest gives the step's replacements. They are known by their age, so that a
// successor process needs no record of them.
func (r *Replacements) Newest() (newest []*inventory.Member) {
	if r.Step == nil || r.Step.Phase == settling {
		return nil
	}
	var joined []*inventory.Member
	for m := range r.inventory.Members {
		if m.Standing() == inventory.Running && m.Node != nil && (r.Step.InPlace || m.Pool.ID == r.Step.Into) {
			joined = append(joined, m)
		}
	}
	// A machine that is recreated with its disks has its old node.
	slices.SortStableFunc(joined, func(a, b *inventory.Member) int {
		return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(b.Node.Created, a.Node.Created))
	})
	units := r.Step.Units
	if r.Step.Phase == launching {
		units = r.inventory.Ahead - (r.inventory.WholeTally().Pursued() - r.inventory.WholeTally().Joined)
	}
	for ; units > 0 && len(joined) > 0; joined = joined[1:] {
		newest, units = append(newest, joined[0]), units-joined[0].Weight
	}
	return newest
}
