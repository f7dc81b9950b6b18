package inventory

import "time"

// StoredPool is what a pool keeps across a restart. Its JSON, and that of the
// types within, is a stored format.
type StoredPool struct {
	Known bool `json:"known"`
	Size  int  `json:"size"`
	Peak  int  `json:"peak"`
	// Counted and Trying stand in for the pool until it has been read.
	Counted  int        `json:"counted"`
	Trying   int        `json:"trying,omitempty"`
	Revision string     `json:"revision"`
	Memo     string     `json:"memo,omitempty"`
	Ask      Ask        `json:"ask,omitzero"`
	Write    *Write     `json:"write,omitempty"`
	Launches launches   `json:"launches,omitempty"`
	Working  Working    `json:"working,omitzero"`
	Unjoined []Unjoined `json:"unjoined,omitempty"`
}

// Stored gives the state of each pool by its ID. It shares memory with the pools.
func (v *Inventory) Stored() map[string]StoredPool {
	stored, unjoined := map[string]StoredPool{}, unjoinedOf(v)
	for _, p := range v.Pools {
		t := p.Tally()
		stored[p.ID] = StoredPool{
			Known: p.Size.Known, Size: p.Size.Units, Peak: p.Size.Peak, Counted: t.Count() + p.unread.missing, Trying: t.Trying,
			Revision: p.revision, Memo: p.memo, Ask: p.Requests.ask, Write: p.Writes.Last, Launches: p.unlisted,
			Working: workingOf(p), Unjoined: unjoined[p],
		}
	}
	return stored
}

// RestoreMemos takes over what the providers noted, which holds however old it is.
func (v *Inventory) RestoreMemos(stored map[string]StoredPool) {
	for _, p := range v.Pools {
		p.memo = stored[p.ID].Memo
	}
}

// Restore takes over from an earlier process, and reports whether it could. It
// cannot if that process had a pool that is no longer ours.
func (v *Inventory) Restore(now time.Time, stored map[string]StoredPool) bool {
	for id := range stored {
		if v.PoolByID(id) == nil {
			v.former.restore(now, stored)
			return false
		}
	}
	for id, s := range stored {
		p := v.PoolByID(id)
		s.Ask.At = Past(now, s.Ask.At)
		if s.Write != nil {
			s.Write.At, s.Write.restored = Past(now, s.Write.At), true
		}
		for i := range s.Launches {
			s.Launches[i].At = Past(now, s.Launches[i].At)
		}
		p.Size = Size{Known: s.Known, Units: s.Size, Peak: s.Peak}
		p.assumed = Tally{Running: s.Counted, Trying: s.Trying}
		p.unread, p.unjoined = unreadNodes{stored: s.Working}, s.Unjoined
		p.revision, p.Requests.ask, p.Writes.Last, p.unlisted = s.Revision, s.Ask, s.Write, s.Launches
	}
	return len(stored) > 0
}

// Past gives a stored time as one that is not after now, and that moves with
// now if the clock is stepped. Otherwise a wait from it could last for days.
func Past(now, stored time.Time) time.Time {
	if stored.IsZero() {
		return stored
	}
	return now.Add(min(0, stored.Sub(now)))
}
