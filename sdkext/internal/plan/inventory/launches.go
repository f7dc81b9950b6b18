package inventory

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// listingLag is how long a launched machine may be missing from lists.
const listingLag = 10 * time.Minute

// launches are the machines that the cloud may not list yet. Counting them from
// memory keeps a lagging search from launching them twice.
type launches []launchBatch

type launchBatch struct {
	At       time.Time        `json:"at"`
	Offering refusal.Offering `json:"offering"`
	IDs      []string         `json:"ids"`
}

func (l *launches) remember(at time.Time, launched []provider.Member) {
	for _, m := range launched {
		last := len(*l) - 1
		if last < 0 || !(*l)[last].At.Equal(at) || !SameOffering((*l)[last].Offering, m.Offering) {
			*l = append(*l, launchBatch{At: at, Offering: m.Offering})
			last++
		}
		(*l)[last].IDs = append((*l)[last].IDs, m.ID)
	}
}

// SameOffering reports whether two offerings are one pool's same kind of machine.
func SameOffering(a, b refusal.Offering) bool {
	return a.Pool == b.Pool && a.Zone == b.Zone && a.MachineType == b.MachineType && a.Market == b.Market
}

// addTo gives the pool's listed members and the remembered ones that the list
// leaves out. It forgets those that the list can be trusted with.
func (l *launches) addTo(now time.Time, p *Pool) []provider.Member {
	if len(*l) == 0 {
		return p.Seen.Members
	}
	states := make(map[string]provider.State, len(p.Seen.Members))
	for _, m := range p.Seen.Members {
		states[m.ID] = m.State
	}
	members, write := slices.Clone(p.Seen.Members), p.Writes.Last
	for i := range *l {
		batch := &(*l)[i]
		batch.IDs = slices.DeleteFunc(batch.IDs, func(id string) bool {
			state, listed := states[id]
			if listed {
				// One replica may list a machine that the next does not know yet.
				return state >= provider.Leaving || now.Sub(batch.At) > WriteTimeout
			}
			if now.Sub(batch.At) > listingLag {
				return true
			}
			state = provider.Running
			if known := p.byID[id]; write.Removes(id) && write.State == accepted || known != nil && known.Departing() {
				state = provider.Leaving
			}
			members = append(members, provider.Member{ID: id, MachineID: id, State: state, Weight: 1, Offering: batch.Offering})
			return false
		})
	}
	*l = slices.DeleteFunc(*l, func(batch launchBatch) bool { return len(batch.IDs) == 0 })
	return members
}

func (l *launches) times() map[string]time.Time {
	times := map[string]time.Time{}
	for _, batch := range *l {
		for _, id := range batch.IDs {
			times[id] = batch.At
		}
	}
	return times
}

// formerLaunchWait is how long the launches of a former pool count. It is shorter
// than listingLag, since no pool that is left may be able to list them.
const formerLaunchWait = 2 * WriteTimeout

// formerLaunches has, by machine, the time of each launch whose pool was renamed
// or removed before the cloud listed it. They count until some pool does.
type formerLaunches map[string]time.Time

func (f formerLaunches) follow(now time.Time, v *Inventory) {
	maps.DeleteFunc(f, func(id string, at time.Time) bool {
		return now.Sub(at) > formerLaunchWait || slices.ContainsFunc(v.Pools, func(p *Pool) bool { return p.Member(id) != nil })
	})
}

func (f formerLaunches) restore(now time.Time, stored map[string]StoredPool) {
	for _, p := range stored {
		for id, at := range p.Launches.times() {
			f[id] = Past(now, at)
		}
		if w := p.Write; w.InDoubt() && p.Size == 0 {
			f.addDoubtful(w, Past(now, w.At))
		}
	}
}

// addDoubtful counts a launch that got no answer, and that no pool is left to repeat.
func (f formerLaunches) addDoubtful(w *Write, at time.Time) {
	for i := range min(w.Request.Units, mostDoubtful) {
		f[fmt.Sprint(w.Request.Token, "/", i)] = at
	}
}

// mostDoubtful bounds what a damaged record can cost.
const mostDoubtful = 1000
