package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// Access says where a pool can be asked. The group's holds fill it in, and
// placement goes by it.
type Access struct {
	Sites []Site
	// ClosedBy is set if there are no sites, to the hold whose end opens one.
	ClosedBy *refusal.Hold
	// Spills is set if the pool grows past its parked requests into other zones.
	Spills bool
	// Refused is set if the pool has an unresolved refusal of its own.
	Refused bool
	// DelaysFallback is set while demand must not pass on to a worse priority.
	DelaysFallback bool
	// OneAtATime is set for a pool whose machines keep failing to join.
	OneAtATime bool
	// SpansZones is set if every site has run short, and one request should try them all.
	SpansZones bool
}

// Offerings gives those of all sites.
func (a Access) Offerings() (all []refusal.Offering) {
	for _, site := range a.Sites {
		all = append(all, site.Offerings...)
	}
	return all
}

// Probe is a request for one unit that tests whether a hold reaches as far as
// its error's words suggest.
type Probe struct {
	Pool     *Pool
	Offering refusal.Offering
	// At is when it is due.
	At time.Time
}

// Site is somewhere that a request can be sent: a zone of a pool with no size
// of its own, or else a whole pool.
type Site struct {
	Zone      string
	Offerings []refusal.Offering
	// Suspect is set if the request would go to offerings that have failed and
	// not succeeded since.
	Suspect bool
}
