package holds

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// freedList has the last time at which a machine of each offering left.
type freedList []inventory.Freed

func (l *freedList) add(now time.Time, o refusal.Offering) {
	*l = slices.DeleteFunc(*l, func(f inventory.Freed) bool { return inventory.SameOffering(f.Offering, o) })
	*l = append(*l, inventory.Freed{At: now, Offering: o})
}

func (l *freedList) relieves(h *refusal.Hold) bool {
	return h.Class == refusal.Quota && slices.ContainsFunc(*l, func(f inventory.Freed) bool {
		return f.At.After(h.At) && h.Scope.Covers(f.Offering)
	})
}

func (l *freedList) sorted() []inventory.Freed {
	return slices.SortedFunc(slices.Values(*l), func(a, b inventory.Freed) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Offering.Zone+a.Offering.MachineType, b.Offering.Zone+b.Offering.MachineType))
	})
}

// endFreedQuotas lets a quota be tried as soon as a machine has left it.
func (hs *Holds) endFreedQuotas(now time.Time, freed freedList) {
	for _, h := range hs.own {
		// A machine that the quota itself killed has freed nothing.
		if h.Active(now) && freed.relieves(h) && hs.diedAtLaunch[hs.inventory.Pool(h.Pool)].IsZero() {
			h.Until = now
		}
	}
	hs.freed = slices.DeleteFunc(hs.freed, func(f inventory.Freed) bool { return now.Sub(f.At) > quotaPriorityWait })
}
