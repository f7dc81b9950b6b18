package strategy

import (
	"maps"
	"sync"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// retention bounds what is remembered of policies that are gone.
const retention = 24 * time.Hour

// lastKnown is what this process has learned of a member of a chain.
type lastKnown struct {
	// record is the last that was read, or nil.
	record *ledger.Group
	// count is the agent's, from the last time that it ran one of the member's
	// checks here. countedAt is zero if another agent runs the member.
	count     int
	countedAt time.Time
}

// memory keeps a chain's members from being taken for empty while the ledger
// has nothing on them. The zero value is ready for use, from any goroutine.
type memory struct {
	mu      sync.Mutex
	members map[string]*remembered
}

type remembered struct {
	lastKnown
	usedAt time.Time
	// misses counts, for each check, the evaluations that knew nothing of the member.
	misses map[[2]string]int
}

// update takes in what an evaluation has read, and gives what is known of each link.
func (m *memory) update(e *evaluation, records map[string]*ledger.Group) []lastKnown {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := make([]lastKnown, len(e.Chain))
	for i, link := range e.Chain {
		r := m.member(e.now, link.Group)
		if record := records[link.Group]; record != nil {
			r.record = record
		}
		if link.Group == e.Group {
			r.count, r.countedAt = e.count, e.now
		} else if e.now.Sub(r.countedAt) > staleCapacity {
			r.count, r.countedAt = 0, time.Time{}
		}
		known[i] = r.lastKnown
	}
	return known
}

// missed notes that the check knows nothing of the member, and gives how often
// that has been so. Without a record there is no interval to measure a wait by.
func (m *memory) missed(e *evaluation, group string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	misses, check := m.member(e.now, group).misses, [2]string{e.Group, e.checkID()}
	misses[check]++
	return misses[check]
}

func (m *memory) member(now time.Time, group string) *remembered {
	if m.members == nil {
		m.members = map[string]*remembered{}
	}
	if m.members[group] == nil {
		maps.DeleteFunc(m.members, func(_ string, r *remembered) bool { return now.Sub(r.usedAt) > retention })
		m.members[group] = &remembered{misses: map[[2]string]int{}}
	}
	m.members[group].usedAt = now
	return m.members[group]
}
