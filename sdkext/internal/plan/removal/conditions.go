package removal

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/event"
)

const (
	// keptPause is how long a kept machine is left out of terminations.
	keptPause = 10 * time.Second
	// keptMemory is how long it is shown, which is enough for an alert to see it.
	keptMemory = 10 * time.Minute
)

// keptAtLastLook has, by member ID, the machines that Nomad has lately spoken for.
type keptAtLastLook map[string]keptMachine

type keptMachine struct {
	at  time.Time
	why string
}

func (k keptAtLastLook) note(now time.Time, id, why string) { k[id] = keptMachine{now, why} }

// pause is note for a machine that there is nothing to say about.
func (k keptAtLastLook) pause(now time.Time, id string) {
	if !k.lately(now, id) {
		k.note(now, id, nodeChanged)
	}
}

func (k keptAtLastLook) lately(now time.Time, id string) bool {
	machine, ok := k[id]
	return ok && now.Sub(machine.at) < keptPause
}

func (k keptAtLastLook) expire(now time.Time) {
	maps.DeleteFunc(k, func(_ string, machine keptMachine) bool { return now.Sub(machine.at) >= keptMemory })
}

// Conditions names the pools that deny removals, the machines that wait for batch
// work, and those that were not ended because they may hold work.
func (rs *Removals) Conditions() (conditions []event.Condition) {
	conditions = rs.refused.conditions(rs.inventory)
	var batch []string
	kept := map[string]string{}
	for id, machine := range rs.kept {
		if machine.why != nodeChanged {
			kept[id] = machine.why
		}
	}
	for _, r := range rs.list {
		switch n := r.node(); {
		case r.state != waiting || n == nil:
		case !n.Ready && !r.drain.work.empty:
			kept[r.mark.MemberID] = "its node is silent, and its tasks may still run"
		case r.drain.work.Has(Stopping, Batch) || !r.drain.againAt.IsZero():
			batch = append(batch, r.mark.MemberID)
		}
	}
	if len(batch) > 0 {
		conditions = append(conditions, event.Condition{
			Kind: "waiting_for_batch", Machines: batch,
			Message: "the nodes take no new work, and are removed when their batch work ends",
		})
	}
	if len(kept) > 0 {
		conditions = append(conditions, event.Condition{
			Kind: "kept_at_last_look", Machines: slices.Sorted(maps.Keys(kept)),
			Message: "a machine was not ended: " + strings.Join(slices.Compact(slices.Sorted(maps.Values(kept))), "; or "),
		})
	}
	return conditions
}
