package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// maxUnjoined keeps a group's record small. Any further machines count for another
// launch_timeout after a restart, and are not ended by default.
const maxUnjoined = 100

// Unjoined is a machine that has never had a node. Nomad cannot tell a successor
// so, since it forgets dead nodes. Its JSON is a stored format.
type Unjoined struct {
	MachineID string `json:"machine"`
	// AskedAt is set if we asked for it, and no node that names no machine has
	// registered since.
	AskedAt time.Time `json:"asked_at,omitzero"`
	// Overdue is set if it has left the count.
	Overdue bool `json:"overdue,omitempty"`
}

func unjoinedOf(v *Inventory) map[*Pool][]Unjoined {
	stored, room := map[*Pool][]Unjoined{}, maxUnjoined
	for _, p := range v.Pools {
		stored[p], room = slices.Clip(p.unjoined), room-len(p.unjoined)
	}
	for _, overdue := range []bool{true, false} {
		for m := range v.Members {
			if room <= 0 || !m.Ran || m.Joined || m.Claimed || m.Departing() || (m.Unusable == NeverJoined) != overdue {
				continue
			}
			u := Unjoined{MachineID: m.MachineID, Overdue: overdue}
			if m.Ours && v.Nomad.unidentifiedAt.Before(m.AskedAt) {
				u.AskedAt = m.AskedAt
			}
			if overdue || !u.AskedAt.IsZero() {
				stored[m.Pool], room = append(stored[m.Pool], u), room-1
			}
		}
	}
	return stored
}

// recallUnjoined applies what an earlier process stored to the pools that have
// been read. It is for a Nomad that knows others of the group, and so is the right one.
func (u *Usability) recallUnjoined(now time.Time, v *Inventory) {
	for _, p := range v.Pools {
		if len(p.unjoined) == 0 || !p.Observed() {
			continue
		}
		// Such a node may have registered while nobody was looking.
		doubt := slices.ContainsFunc(v.Nomad.Nodes, func(n Node) bool { return n.Identity == provider.Identity{} })
		for _, m := range p.Members {
			if m.Joined || m.Claimed || m.MachineID == "" || m.State != provider.Running {
				continue
			}
			i := slices.IndexFunc(p.unjoined, func(stored Unjoined) bool { return stored.MachineID == m.MachineID })
			if i < 0 {
				continue
			}
			if at := p.unjoined[i].AskedAt; !at.IsZero() && !doubt {
				m.Ours, m.AskedAt = true, Past(now, at)
			}
			if p.unjoined[i].Overdue && v.Nomad.Unidentified == 0 {
				// It left the goal back then.
				m.Unusable, m.expected, u.unusable[m] = NeverJoined, false, true
			}
		}
		p.unjoined = nil
	}
}
