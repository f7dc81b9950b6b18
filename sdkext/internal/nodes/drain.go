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

// Do does the tasks at the same time, and fills in their results.
func (c *Cluster) Do(ctx context.Context, tasks []*removal.Task) {
	errs := guard.Each(tasks, nomadapi.Concurrency, func(task *removal.Task) (err error) {
		switch task.Action {
		case removal.Inspect:
			task.Work, err = c.work(ctx, task.NodeID)
		case removal.Drain:
			spec := &api.DrainSpec{Deadline: task.Deadline, IgnoreSystemJobs: task.Mark.Terms.IgnoreSystemJobs}
			err = c.updateDrain(ctx, task.NodeID, &api.DrainOptions{DrainSpec: spec, Meta: metaOf(task.Mark, intentRemove)})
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
	for i, task := range tasks {
		task.Err = errs[i]
	}
	c.completeInspections(ctx, tasks)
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
	return c.updateDrain(ctx, task.NodeID, options)
}

// release first overwrites the intent, which Nomad allows only on a running
// drain. Left in place, it would make an operator's later cordon look like our
// finished drain.
func (c *Cluster) release(ctx context.Context, task *removal.Task) error {
	meta := metaOf(task.Mark, intentKeep)
	if err := c.updateDrain(ctx, task.NodeID, &api.DrainOptions{DrainSpec: &api.DrainSpec{IgnoreSystemJobs: true}, Meta: meta}); err != nil {
		return err
	}
	return c.updateDrain(ctx, task.NodeID, &api.DrainOptions{MarkEligible: task.Mark.WasEligible, Meta: meta})
}

func (c *Cluster) updateDrain(ctx context.Context, nodeID string, options *api.DrainOptions) error {
	defer c.listings.outdate()
	_, err := c.client.Nodes().UpdateDrainOpts(nodeID, options, new(api.WriteOptions).WithContext(ctx))
	return err
}
