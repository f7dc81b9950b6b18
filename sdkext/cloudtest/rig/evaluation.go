package rig

import (
	"fmt"
	"time"
)

// What the agent logs about a policy, at the debug level or above.
const (
	// Ready begins an evaluation, which goes no further if a query has no data.
	Ready = "received policy for evaluation"
	// Evaluated ends an evaluation of a ready target. It has from, to and reason.
	Evaluated = "calculating scaling target"
	// NotReady stands in place of an evaluation.
	NotReady = "skipping evaluation, target not ready"
	// ScaleCalled comes just ahead of a call of Scale. It has count.
	ScaleCalled = ": scaling target:"
	// CooldownBegan follows a Scale that returned nil. It has desired_count.
	CooldownBegan = "placed into cooldown"
	// InCooldown follows an evaluation that would otherwise have called Scale.
	InCooldown = "policy still on cooldown"
	// NoOp follows a Scale that started no cooldown.
	NoOp = "scaling action was a no-op"
)

const slowStartAttempts = 4

// AwaitPolicies waits until the running agent has evaluated that many
// policies, ready or not. It needs the debug level.
//
// The agent drops a policy for good if its first Status misses the deadline,
// which at short intervals a busy machine can cause. Then, and for no other
// error, the agent is restarted.
func (r *Rig) AwaitPolicies(n int) error {
	deadline := time.Now().Add(startTimeout)
	for attempt := 1; evaluatedPolicies(r.sinceRun) < n; time.Sleep(50 * time.Millisecond) {
		switch dropped := r.sinceRun.Entries("error starting the policy handler"); {
		case len(dropped) > 0 && attempt < slowStartAttempts && dropped[0].contains([]string{"DeadlineExceeded"}):
			attempt++
			if err := r.Restart(); err != nil {
				return err
			}
		case len(dropped) > 0:
			return fmt.Errorf("rig: the agent dropped a policy: %s", dropped[0].Fields["error"])
		case !r.Running() || time.Now().After(deadline):
			return fmt.Errorf("rig: the agent evaluated %d of %d policies", evaluatedPolicies(r.sinceRun), n)
		}
	}
	return nil
}

func evaluatedPolicies(log *Log) int {
	ids := map[string]bool{}
	for _, e := range append(log.Entries(Ready), log.Entries(NotReady)...) {
		ids[e.Fields["policy_id"]] = true
	}
	return len(ids)
}
