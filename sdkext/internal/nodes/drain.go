package nodes

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// endless stands for no deadline in a resubmission. Nomad ignores one that changes
// nothing, and only a deadline, counted from each submission, always does.
const endless = 100 * 365 * 24 * time.Hour

// Do does the tasks at the same time, and fills in their results. It gives a watch,
// yet to be started, of what they leave to wait for.
func (c *Cluster) Do(ctx context.Context, tasks []*removal.Task) *Watch {
	drainIndexes := make(map[*removal.Task]*uint64, len(tasks))
	for _, task := range tasks {
		drainIndexes[task] = new(uint64)
	}
	left := c.inspectTogether(ctx, tasks)
	errs := guard.Each(left, nomadapi.Concurrency, func(task *removal.Task) (err error) {
		switch task.Action {
		case removal.Inspect:
			task.Work, err = c.work(ctx, task.NodeID)
		case removal.Drain:
			spec := &api.DrainSpec{Deadline: task.Deadline, IgnoreSystemJobs: task.Mark.Terms.IgnoreSystemJobs}
			*drainIndexes[task], err = c.updateDrain(ctx, task.NodeID, &api.DrainOptions{DrainSpec: spec, Meta: metaOf(task.Mark, intentRemove)})
		case removal.Resubmit, removal.LiftDeadline, removal.Pause:
			err = c.changeDrain(ctx, task)
		case removal.Release:
			err = c.release(ctx, task)
		case removal.Purge:
			defer c.listings.outdate()
			_, _, err = c.client.Nodes().Purge(task.NodeID, new(api.QueryOptions).WithContext(ctx))
		}
		return err
	})
	for i, task := range left {
		task.Err = errs[i]
	}
	c.completeInspections(ctx, tasks)
	watch := &Watch{cluster: c}
	for _, task := range tasks {
		watch.follow(task, *drainIndexes[task])
	}
	return watch
}

// changeDrain leaves alone a drain that has ended or is no longer ours.
//
// A resubmission is needed because Nomad looks at a draining node only when an
// allocation that it is migrating ends. If the last to end was already stopping,
// the drain would run on to its deadline.
func (c *Cluster) changeDrain(ctx context.Context, task *removal.Task) error {
	node, _, err := c.client.Nodes().Info(task.NodeID, new(api.QueryOptions).WithContext(ctx))
	if err != nil || node.DrainStrategy == nil {
		return err
	}
	if mark := markOf(node.LastDrain); mark == nil || mark.Keep || !mark.At.Equal(task.Mark.At) {
		return nil
	}
	options := &api.DrainOptions{DrainSpec: &node.DrainStrategy.DrainSpec, Meta: metaOf(task.Mark, intentRemove)}
	switch {
	case task.Action == removal.Pause:
		options = &api.DrainOptions{Meta: metaOf(task.Mark, intentWait)}
	case task.Action == removal.LiftDeadline:
		options.DrainSpec.Deadline = 0
	case options.DrainSpec.Deadline == 0:
		options.DrainSpec.Deadline = endless
	}
	_, err = c.updateDrain(ctx, task.NodeID, options)
	return err
}

// release first overwrites the intent, which Nomad allows only on a running
// drain. Left in place, it would make an operator's later cordon look like our
// finished drain.
func (c *Cluster) release(ctx context.Context, task *removal.Task) error {
	meta := metaOf(task.Mark, intentKeep)
	if _, err := c.updateDrain(ctx, task.NodeID, &api.DrainOptions{DrainSpec: &api.DrainSpec{IgnoreSystemJobs: true}, Meta: meta}); err != nil {
		return err
	}
	_, err := c.updateDrain(ctx, task.NodeID, &api.DrainOptions{MarkEligible: task.Mark.WasEligible, Meta: meta})
	return err
}

// updateDrain gives the node's index after the change.
func (c *Cluster) updateDrain(ctx context.Context, nodeID string, options *api.DrainOptions) (uint64, error) {
	defer c.listings.outdate()
	reply, err := c.client.Nodes().UpdateDrainOpts(nodeID, options, new(api.WriteOptions).WithContext(ctx))
	if err != nil {
		return 0, err
	}
	return reply.NodeModifyIndex, nil
}
