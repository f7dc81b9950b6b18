package target

import (
	"context"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// maxReadAge is how old a reading may be when a write is based on it. It is
// far less than a machine takes to boot, join Nomad and be given work.
const maxReadAge = 3 * time.Second

// readContext ends within the deadline of Status, so that one hanging pool
// leaves time to answer for the others.
func (l *loop) readContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(5*time.Second, l.policy.statusTimeout*4/5))
}

// readNomad must be followed by readPools.
func (l *loop) readNomad(ctx context.Context) {
	ctx, cancel := l.readContext(ctx)
	defer cancel()
	reading := l.backend.cluster.Read(ctx, l.policy.nodes, l.policy.plan.JoinTimeout > 0)
	if reading.Err == nil {
		l.plugin.metrics.NomadRead(l.key.name)
	}
	l.nomadReadAt = time.Now()
	l.group.ObserveNomad(l.nomadReadAt, reading)
}

func (l *loop) readPools(ctx context.Context, names []string, fresh bool) {
	type read struct {
		plan.PoolReading
		query    provider.Query
		finished time.Time
	}
	var reads []*read
	for _, name := range names {
		if query, due := l.group.Query(time.Now(), name); due {
			query.Fresh = query.Fresh || fresh
			reads = append(reads, &read{PoolReading: plan.PoolReading{Name: name}, query: query})
		}
	}

	ctx, cancel := l.readContext(ctx)
	defer cancel()
	errs := guard.Each(reads, maxPools, func(r *read) (err error) {
		r.Observation, err = l.pools[r.Name].Observe(ctx, r.query)
		r.finished = time.Now()
		return err
	})

	readings := make([]plan.PoolReading, len(reads))
	for i, r := range reads {
		readings[i] = r.PoolReading
		readings[i].Err = errs[i]
		if errs[i] == nil {
			l.plugin.metrics.PoolRead(l.key.name, r.Name)
		}
		if r.query.Fresh {
			l.readAt[r.Name] = r.finished
		}
	}
	l.group.Observe(time.Now(), readings)
}

// refresh reads again whatever the step rests on and is too old. It reports
// whether it did, in which case the step must be planned anew.
func (l *loop) refresh(ctx context.Context, step plan.Step) bool {
	var pool string
	needsNomad := true
	switch step := step.(type) {
	case *plan.Launch:
		pool, needsNomad = step.Pool, false
	case *plan.Remove:
		pool = step.Pool
	case *plan.Tend:
	default:
		return false
	}

	staleNomad := needsNomad && time.Since(l.nomadReadAt) > maxReadAge
	if !staleNomad && (pool == "" || time.Since(l.readAt[pool]) <= maxReadAge) {
		return false
	}
	if staleNomad {
		l.readNomad(ctx)
	}
	if pool == "" {
		l.readPools(ctx, nil, false)
		return true
	}
	l.readPools(ctx, []string{pool}, true)
	// A pool that is slow to read must not outdate Nomad's reading for ever.
	if needsNomad {
		l.nomadReadAt = time.Now()
	}
	return true
}
