package target

import (
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/goal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	// scaleTimeout leaves time to rank a few thousand nodes. The loop carries
	// on past it; only the cooldown is lost.
	scaleTimeout = 20 * time.Second
	maxCount     = 100_000

	// The agent's own keys of an action's Meta, which it does not export.
	metaDryRunCount   = "nomad_autoscaler.dry_run.count"
	metaOriginalCount = "nomad_autoscaler.count.original"
)

// call is a Status or a Scale on its way to the loop.
type call struct {
	policy  *policy
	backend *backend
	// demand is nil for Status.
	demand *goal.Demand
	// replies takes the one reply, whether or not the caller still waits.
	replies chan reply
}

type reply struct {
	status *sdk.TargetStatus
	err    error
}

// answer replies unless that has been done.
func (c *call) answer(r reply) {
	if c != nil && c.replies != nil {
		c.replies <- r
		c.replies = nil
	}
}

func (l *loop) send(c call, timeout time.Duration) (reply, bool) {
	c.replies = make(chan reply, 1)
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	for calls := l.calls; ; {
		select {
		case calls <- c:
			calls = nil
		case r := <-c.replies:
			return r, true
		case <-deadline.C:
			return reply{}, false
		}
	}
}

// status lets a slow pass go on, and answers from the last one meanwhile.
func (l *loop) status(c call) *sdk.TargetStatus {
	if r, ok := l.send(c, c.policy.statusTimeout*9/10); ok && r.status != nil {
		return r.status
	}
	record := l.published.recent()
	if record.NotReady == slowToAnswer {
		l.logReadiness(slowToAnswer)
	}
	return &sdk.TargetStatus{Ready: record.NotReady == "", Count: int64(record.Count)}
}

func (l *loop) scale(c call, action sdk.ScalingAction) error {
	count := action.Count
	if count == sdk.StrategyActionMetaValueDryRunCount {
		count, _ = metaNumber(action, metaDryRunCount)
	}
	if count < 0 || count > maxCount {
		return fmt.Errorf("cannot scale to %d: expected a count from 0 to %d", count, maxCount)
	}
	c.demand = &goal.Demand{Count: int(count), Reason: l.plugin.secrets.Message(action.Reason)}
	if original, capped := metaNumber(action, metaOriginalCount); capped {
		c.demand.AtMin = original < count
	}
	if needed, marked := metaNumber(action, ledger.MetaOnlyEmpty); marked {
		c.demand.OnlyEmpty = count >= needed // A lower count is the policy's max.
	}
	if action.Meta[ledger.MetaGroup] == l.key.name {
		readStrategyMeta(c.demand, action, l.key.name)
	}

	r, ok := l.send(c, scaleTimeout)
	if !ok {
		return sdk.NewTargetScalingNoOpError(slowToAnswer)
	}
	return r.err
}

func readStrategyMeta(d *goal.Demand, action sdk.ScalingAction, group string) {
	d.Strategy = true
	_, d.HeldBack = action.Meta[ledger.MetaHeldBack]
	_, d.KnowsOfBoots = action.Meta[ledger.MetaBooting]
	chain, _ := action.Meta[ledger.MetaChain].(string)
	for member := range strings.SplitSeq(chain, ",") {
		if member != "" && member != group {
			d.Peers = append(d.Peers, member)
		}
	}
	total, _ := metaNumber(action, ledger.MetaChainTotal)
	d.Total = int(total)
}

// metaNumber reads a number from Meta, which comes by way of JSON.
func metaNumber(action sdk.ScalingAction, key string) (int64, bool) {
	number, ok := action.Meta[key].(float64)
	return int64(number), ok
}
