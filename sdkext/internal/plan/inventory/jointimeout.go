package inventory

import (
	"slices"
	"time"
)

// JoinTimeout says when a machine that has never had a node is ended.
type JoinTimeout struct {
	// After is zero if such machines are left alone.
	After time.Duration
	// Default is set if the operator has not chosen it. It then covers only what
	// is beyond doubt.
	Default bool
}

// Expired lists the pool's machines that have provably never had a node.
func (t JoinTimeout) Expired(now time.Time, p *Pool) (members []*Member) {
	nomad := &p.inventory.Nomad
	// An unidentified node could be on any of them. And while Nomad was down, none could join.
	if t.After == 0 || nomad.Unidentified > 0 || now.Sub(nomad.ReadableSince) < t.After {
		return nil
	}
	for _, m := range p.Members {
		if s := m.Standing(); s != Running && s != Uncounted || !m.Ran || m.Joined || m.Claimed || m.Keep || now.Sub(Latest(m.Since, m.node.startedAt)) < t.After {
			continue
		}
		members = append(members, m)
	}
	if len(members) == 0 {
		return nil
	}
	// If Nomad knows none of the group, it may be the wrong Nomad, and the
	// machines may be working for the right one.
	knowsGroup := p.inventory.Tally().Joined > 0
	return slices.DeleteFunc(members, func(m *Member) bool {
		if t.Default {
			return !m.Ours || !knowsGroup || !nomad.unidentifiedAt.Before(m.AskedAt)
		}
		return !knowsGroup && m.AskedAt.IsZero()
	})
}
