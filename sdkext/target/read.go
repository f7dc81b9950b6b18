package target

import (
	"context"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
)

// readContext ends within the deadline of Status, so that one hanging pool
// leaves time to answer for the others.
func (l *loop) readContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(5*time.Second, l.policy.statusTimeout*4/5))
}

func (l *loop) readNomad(ctx context.Context, step *plan.ReadNomad) {
	ctx, cancel := l.readContext(ctx)
	defer cancel()
	step.Reading = l.backend.cluster.Read(ctx, l.policy.nodes, step.EveryNode)
	step.Reading.At = time.Now()
	if step.Reading.Err == nil {
		l.plugin.metrics.NomadRead(l.key.series())
	}
}

func (l *loop) readPools(ctx context.Context, step *plan.ReadPools) {
	ctx, cancel := l.readContext(ctx)
	defer cancel()
	errs := guard.Each(step.Pools, maxPools, func(r *plan.PoolRead) (err error) {
		r.Reading.Observation, err = l.pools[r.Name].Observe(ctx, r.Query)
		r.Reading.At = time.Now()
		return err
	})
	for i, r := range step.Pools {
		if r.Reading.Err = errs[i]; errs[i] == nil {
			l.plugin.metrics.PoolRead(l.key.series(), r.Name)
		}
	}
}
