package fleet

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// fixedBase is the fixed target that the operator gave a mixed fleet: its on-demand
// target if it grows by spot, or the reverse. We must lower that target to shrink
// past it, and EC2 then has no record of what it was.
type fixedBase struct {
	units int
	// seen is the fixed target of the last reading, and sent the last that we set.
	seen int
	sent *int
}

// follow takes in a reading. Any change that we did not make is a new base.
func (b *fixedBase) follow(fleet definition, memo string) {
	if *b == (fixedBase{}) {
		// A memo that cannot be read leaves the fleet's own figure to stand.
		_, _ = fmt.Sscanf(memo, "base=%d seen=%d", &b.units, &b.seen)
	}
	_, _, fixed := fleet.split()
	if b.sent != nil && fixed == *b.sent {
		b.seen, b.sent = fixed, nil
	}
	if fixed != b.seen && fixed != min(b.units, fleet.target()) {
		b.units = fixed
	}
	b.units, b.seen = max(b.units, fixed), fixed
}

func (b *fixedBase) noteSent(fleet definition, target *types.TargetCapacitySpecificationRequest) {
	sent := target.OnDemandTargetCapacity
	if _, fixed, _ := fleet.split(); fixed == refusal.Spot {
		sent = target.SpotTargetCapacity
	}
	if sent != nil {
		b.sent = new(int(*sent))
	}
}

func (b *fixedBase) memo() string {
	if b.units == 0 {
		return ""
	}
	return fmt.Sprintf("base=%d seen=%d", b.units, b.seen)
}
