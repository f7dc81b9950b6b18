package target

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// postponeEvery is well within the shortest time that a cloud waits for word.
const postponeEvery = 5 * time.Second

// postponed is the machines that the cloud waits to end until they are drained.
type postponed struct {
	byPool atomic.Pointer[map[provider.Postponer][]string]
	// changed has an entry once there are any.
	changed chan struct{}
}

func (w *postponed) set(summaries []plan.PoolSummary, pools map[string]provider.Pool) {
	byPool := map[provider.Postponer][]string{}
	for _, s := range summaries {
		if pool, ok := pools[s.Name].(provider.Postponer); ok && len(s.Postponed) > 0 {
			byPool[pool] = s.Postponed
		}
	}
	if w.byPool.Store(&byPool); len(byPool) > 0 {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

// keepPostponing runs beside the loop, so that no slow pass lets a wait run out.
func (l *loop) keepPostponing(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.postponed.changed:
		}
		for len(*l.postponed.byPool.Load()) > 0 {
			l.postpone(ctx)
			select {
			case <-ctx.Done():
				return
			case <-time.After(postponeEvery):
			}
		}
	}
}

func (l *loop) postpone(ctx context.Context) {
	const subject = "postponing"
	if l.key.dryRun || l.suspended.Load() || !l.plugin.leases.Lease(ctx, l.key.name).MayWrite() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, longestReplyWait)
	defer cancel()
	var failure error
	for pool, memberIDs := range *l.postponed.byPool.Load() {
		if err := guard.Call(func() error { return pool.Postpone(ctx, memberIDs) }); err != nil {
			failure = err
		}
	}
	if failure == nil {
		l.logged.Ends(subject)
	} else if l.logged.Begins(subject, "fails") {
		l.log.Warn("cannot make the cloud go on waiting for a drain", "error", l.plugin.clean(failure).Error())
	}
}
