package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"
)

// leaseTable has every lease on one driver's pools. Being one record, it gives
// a group all of its pools or none, and costs a process one write for each
// renewal however many groups it has.
type leaseTable struct {
	Header
	Agents []agent `json:"agents"`
}

// agent is one plugin process. Only it changes its entry, but any may remove
// the entry once the process is dead or has stopped renewing it.
type agent struct {
	// ID is never used again.
	ID string `json:"id"`
	// Name is for people.
	Name    string    `json:"name"`
	Renewed time.Time `json:"renewed"`
	// Holds and Wants are sorted lease keys.
	Holds []string `json:"holds,omitempty"`
	Wants []string `json:"wants,omitempty"`
}

// leaseKeys gives what a group must hold: its pools, and its name, because its
// record has one writer. They are short so that thousands fit in the table.
func leaseKeys(group string, pools []string) []string {
	key := func(name string) string {
		hash := sha256.Sum256([]byte(name))
		return hex.EncodeToString(hash[:6])
	}
	keys := []string{key("group " + group)}
	for _, id := range pools {
		keys = append(keys, key("pool "+id))
	}
	return sortedSet(keys)
}

func sortedSet(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

func overlap(keys, sorted []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, found := slices.BinarySearch(sorted, key)
		return found
	})
}

// holderOf gives one of the agents that holds any of the keys, or nil.
func holderOf(keys []string, agents []agent) *agent {
	for i := range agents {
		if overlap(keys, agents[i].Holds) {
			return &agents[i]
		}
	}
	return nil
}

func waitingFor(keys []string, agents []agent) (names []string) {
	for _, a := range agents {
		if overlap(keys, a.Wants) {
			names = append(names, a.Name)
		}
	}
	return names
}

// lapsed reports whether the agent has stopped renewing, given how long we have
// watched its entry stay the same. Its own time only shortens the watch to what
// a living agent would need, for our clocks may disagree.
func (a *agent) lapsed(now time.Time, watched time.Duration) bool {
	return watched >= LeaseTerm || now.Sub(a.Renewed) >= LeaseTerm && watched >= renewEvery+2*contestedPoll
}
