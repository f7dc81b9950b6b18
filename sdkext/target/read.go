package target

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	shortestReplyWait = 5 * time.Second
	longestReplyWait  = 30 * time.Second
	slowReplyMemory   = 5 * time.Minute
	// readTimeout ends a read that gets replies and yet no further.
	readTimeout = 2 * time.Minute
)

// reads is how the group's last reads went.
type reads struct {
	endedAt      time.Time
	nomad, cloud replyWait
	// answering has the name of each pool whose last read did not stall.
	answering map[string]bool
}

// replyWait is how long a service has shown that it needs for a reply.
type replyWait struct {
	needs time.Duration
	// slowest is the slowest recent reply. The quick reads of a pool at rest must not
	// make us forget what the list before each write takes.
	slowest   time.Duration
	slowestAt time.Time
}

// limit allows what fits the deadline of Status, so that one hanging pool leaves
// time to answer for the others, or more if the service needs it.
func (r replyWait) limit(p *policy) time.Duration {
	return max(shortestReplyWait, p.statusTimeout*4/5, r.needs)
}

// nomadLimit shortens the wait for a reply while the planner cannot afford it.
func (h host) nomadLimit(usual time.Duration) time.Duration {
	return min(usual, cmp.Or(plan.LongestNomadWait(h.group), usual))
}

// learn takes the outcome of a read. Where nothing answers, waiting longer holds nothing up.
func (r *replyWait) learn(slowest time.Duration, anyAnswers bool) {
	if r.needs = longestReplyWait; !anyAnswers {
		return
	}
	if slowest >= r.slowest || time.Since(r.slowestAt) > slowReplyMemory {
		r.slowest, r.slowestAt = slowest, time.Now()
	}
	r.needs = min(r.needs, 2*r.slowest)
}

func (h host) readNomad(step *plan.ReadNomad) {
	began, w := time.Now(), watchForStall(h.ctx, h.nomadLimit(h.reads.nomad.limit(h.policy)), readTimeout)
	defer w.stop()
	step.Reading = h.backend.cluster.Read(w.ctx, h.policy.nodes, step.EveryNode)
	step.Reading.At = time.Now()
	if step.Reading.Err = h.plugin.clean(w.explain(step.Reading.Err)); step.Reading.Err == nil {
		h.plugin.metrics.NomadRead(h.key.series())
	}
	// Groups share their calls to Nomad, so the watch does not see every reply.
	h.reads.nomad.learn(time.Since(began), w.stalled() == nil)
	h.reads.endedAt = time.Now()
}

func (h host) readPools(step *plan.ReadPools) {
	began, w := time.Now(), watchForStall(h.ctx, h.reads.cloud.limit(h.policy), readTimeout)
	defer w.stop()
	errs := guard.Each(step.Pools, maxPools, func(r *plan.PoolRead) (err error) {
		r.Reading.Observation, err = h.pools[r.Name].Observe(w.ctx, r.Query)
		_, r.Reading.Recreates = h.pools[r.Name].(provider.Recreator)
		r.Reading.At = time.Now()
		return w.explain(err)
	})

	answering := map[string]bool{}
	for name := range h.pools {
		answering[name] = h.reads.answering[name]
	}
	slowest := w.slowestReply()
	for i, r := range step.Pools {
		answering[r.Name] = !errors.Is(errs[i], context.DeadlineExceeded)
		h.plugin.cleanObservation(&r.Reading.Observation)
		if r.Reading.Err = h.plugin.clean(errs[i]); errs[i] == nil {
			h.plugin.metrics.PoolRead(h.key.series(), r.Name)
			// A pool may have been waiting for a call that it shares with another group.
			slowest = cmp.Or(slowest, r.Reading.At.Sub(began))
		}
	}
	maps.DeleteFunc(answering, func(_ string, answers bool) bool { return !answers })
	h.reads.cloud.learn(slowest, len(answering) > 0)
	h.reads.answering, h.reads.endedAt = answering, time.Now()
}
