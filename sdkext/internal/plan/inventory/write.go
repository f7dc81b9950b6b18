package inventory

import (
	"slices"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// WriteTimeout is how long a write may take to show. A role that cannot read
// operations learns of a failed one in no other way.
const WriteTimeout = time.Minute

type writeState string

const (
	// doubtful was sent, or was about to be, and got no answer.
	doubtful writeState = "doubtful"
	accepted writeState = "accepted"
	// abandoned is no longer waited for, but may have had an effect.
	abandoned writeState = "abandoned"
)

// Write is a change of ours that no read has shown yet. Its methods take nil for none.
type Write struct {
	State writeState `json:"state"`
	At    time.Time  `json:"at"`
	From  int        `json:"from"`
	To    int        `json:"to"`
	// Top is the largest size that the write may pass through.
	Top int `json:"top"`
	// Request is set for a launch, with the goal that it served.
	Request *provider.Request `json:"request,omitempty"`
	Goal    int               `json:"goal,omitempty"`
	// GivenUp is set once an unanswered launch is no longer repeated. It counts
	// until it times out, for its last try may have worked.
	GivenUp bool `json:"given_up,omitempty"`
	// Members is sorted, and set for a termination.
	Members []string `json:"members,omitempty"`
	// Recreates has the IDs of the members' machines if the cloud is to replace
	// them. A member's own ID may pass to the new one.
	Recreates []string `json:"recreates,omitempty"`

	// restored is set if it is only the ledger's word.
	restored bool
}

// Open reports whether the write is still waited for.
func (w *Write) Open() bool { return w != nil && w.State != abandoned }

// InDoubt reports whether it is a launch that got no answer.
func (w *Write) InDoubt() bool { return w != nil && w.State == doubtful && w.Request != nil }

// Names reports whether it is a termination of the member, even an abandoned one.
func (w *Write) Names(id string) bool {
	if w == nil {
		return false
	}
	_, found := slices.BinarySearch(w.Members, id)
	return found
}

// Removes reports whether the member is expected to go.
func (w *Write) Removes(id string) bool { return w.Open() && w.Names(id) }

// ends reports whether the member still has the machine that the write is about.
func (w *Write) ends(m *Member) bool {
	return w.Names(m.ID) && (w.Recreates == nil || m.State == provider.Running && slices.Contains(w.Recreates, m.MachineID))
}

func (w *Write) doubtfulUnits() int {
	if w.InDoubt() {
		return w.Request.Units
	}
	return 0
}

func (w *Write) explains(size int) bool {
	return w != nil && size >= min(w.From, w.To) && size <= w.Top
}

func (w *Write) sizeAfter(size int) int {
	if w.Open() {
		return w.To
	}
	return size
}

func (w *Write) abandon(now time.Time) {
	if w != nil {
		w.State, w.At = abandoned, now
	}
}
