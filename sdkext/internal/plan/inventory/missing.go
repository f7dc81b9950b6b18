package inventory

import (
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// missingRevision is that of a pool that does not exist. Any real one differs,
// and so ends the pool's hold.
const missingRevision = "missing"

// observeMissing takes a pool that the cloud says does not exist for an empty
// one that refuses everything. Its machines are lost, not scaled in, so the
// other pools make them up.
func observeMissing(now time.Time, p *Pool, cause refusal.Refusal) Report {
	report := Report{Pool: p, Resized: !p.Size.Known}
	p.inventory.events.Worked(event.Read, p.Name)
	p.Seen = provider.Observation{Sized: true, Offerings: []refusal.Offering{{Pool: p.ID}}}
	p.Size, p.Reads, p.revision = Size{Known: true}, Retry{}, missingRevision
	p.Writes.Last, p.Requests.ask, p.unlisted = nil, Ask{}, nil
	p.takeMembers(now, false, &report)

	cause.Class, cause.Scope = refusal.Config, refusal.Scope{}
	report.Failures = []Failure{{Causes: refusal.List{cause}, AskedAt: now, Unasked: true}}
	return report
}
