package nodes

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/inventory"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/removal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// The metadata of a drain is a stored format: a later release must finish what
// this one began.
const (
	metaDrainedBy   = "drained_by" // as the stock targets set it
	metaFormat      = "capacity_format"
	metaIntent      = "capacity_intent"
	metaGroup       = "capacity_group"
	metaPool        = "capacity_pool"
	metaMember      = "capacity_member"
	metaMachine     = "capacity_machine"
	metaWasEligible = "capacity_was_eligible"
	metaStarted     = "capacity_started"

	markFormat   = "1"
	intentRemove = "remove"
	intentKeep   = "keep"
)

func metaOf(mark inventory.Mark, intent string) map[string]string {
	return map[string]string{
		metaDrainedBy: "nomad-autoscaler", metaFormat: markFormat, metaIntent: intent,
		metaGroup: mark.Group, metaPool: mark.PoolID, metaMember: mark.MemberID, metaMachine: mark.MachineID,
		metaWasEligible: strconv.FormatBool(mark.WasEligible), metaStarted: mark.At.UTC().Format(time.RFC3339),
	}
}

// markOf reads our intent from the node's latest drain. Anything that it does
// not fully understand is somebody else's drain.
func markOf(stub *api.NodeListStub) *inventory.Mark {
	drain := stub.LastDrain
	if drain == nil || drain.Status == api.DrainStatusCanceled || drain.Meta[metaFormat] != markFormat {
		return nil
	}
	meta := drain.Meta
	started, err := time.Parse(time.RFC3339, meta[metaStarted])
	if err != nil || meta[metaIntent] != intentRemove && meta[metaIntent] != intentKeep {
		return nil
	}
	return &inventory.Mark{
		Group: meta[metaGroup], PoolID: meta[metaPool], MemberID: meta[metaMember], MachineID: meta[metaMachine],
		Keep: meta[metaIntent] == intentKeep, WasEligible: meta[metaWasEligible] == "true", At: started,
	}
}

// Nomad's words for two events of a node.
const (
	eventDrainSet = "Node drain strategy set"
	eventCordoned = "Node marked as ineligible for scheduling"
)

// cordonedSinceDrain reports whether someone has cordoned the node after its
// latest drain, which it can only be after going back to work. The drain's
// metadata is still there, and would make it look ready to be terminated.
func cordonedSinceDrain(node *api.Node) bool {
	if node.LastDrain == nil || node.DrainStrategy != nil {
		return false
	}
	// The order decides where it can, since a drain's start is cut to the second.
	for _, event := range slices.Backward(node.Events) {
		switch event.Message {
		case eventDrainSet:
			return false
		case eventCordoned:
			return event.Timestamp.After(node.LastDrain.StartedAt)
		}
	}
	return false
}

// Do does the tasks at the same time, and fills in their results.
func (c *Cluster) Do(ctx context.Context, policy *Policy, tasks []*removal.Task) {
	errs := guard.Each(tasks, nomadapi.Concurrency, func(task *removal.Task) (err error) {
		switch task.Action {
		case removal.Drain:
			err = c.drain(ctx, policy, task)
		case removal.Inspect:
			task.Busy, err = c.busy(ctx, task.NodeID, policy.ignoreSystemJobs || task.WhileDraining)
		case removal.Resubmit:
			err = c.resubmit(ctx, task)
		case removal.Release:
			err = c.release(ctx, task)
		case removal.Purge:
			_, _, err = c.client.Nodes().Purge(task.NodeID, new(api.QueryOptions).WithContext(ctx))
		}
		return err
	})
	var foundEmpty []*removal.Task
	for i, task := range tasks {
		if task.Err = errs[i]; task.Action == removal.Inspect && task.Err == nil && !task.Busy {
			foundEmpty = append(foundEmpty, task)
		}
	}
	if len(foundEmpty) > 0 {
		err := c.checkSight(ctx)
		for _, task := range foundEmpty {
			task.Err = err
		}
	}
}

func (c *Cluster) drain(ctx context.Context, policy *Policy, task *removal.Task) error {
	spec := &api.DrainSpec{Deadline: policy.DrainDeadline, IgnoreSystemJobs: policy.ignoreSystemJobs}
	if policy.OnlyEmpty() {
		// Work may land between the choice and the drain. With no deadline a
		// batch job is left running until the drain is taken back.
		spec.Deadline = 0
	}
	return c.updateDrain(ctx, task.NodeID, &api.DrainOptions{DrainSpec: spec, Meta: metaOf(task.Mark, intentRemove)})
}

// resubmit submits a running drain again if it has no work left. Nomad looks at a
// draining node only when an allocation that it is migrating ends. If the last
// to end was already stopping, the drain would run on to its deadline.
func (c *Cluster) resubmit(ctx context.Context, task *removal.Task) error {
	if busy, err := c.busy(ctx, task.NodeID, true); busy || err != nil {
		return err
	}
	// Submitting restarts the deadline, which hidden work must not be given.
	if err := c.checkSight(ctx); err != nil {
		return err
	}
	node, _, err := c.client.Nodes().Info(task.NodeID, new(api.QueryOptions).WithContext(ctx))
	if err != nil || node.DrainStrategy == nil {
		return err
	}
	if mark := markOf(&api.NodeListStub{LastDrain: node.LastDrain}); mark == nil || !mark.At.Equal(task.Mark.At) {
		return nil
	}
	return c.updateDrain(ctx, task.NodeID, &api.DrainOptions{DrainSpec: &node.DrainStrategy.DrainSpec, Meta: node.LastDrain.Meta})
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
	_, err := c.client.Nodes().UpdateDrainOpts(nodeID, options, new(api.WriteOptions).WithContext(ctx))
	return err
}

// busy goes by what the client reports. An allocation that the server has
// told to stop may be writing its last data for minutes yet.
func (c *Cluster) busy(ctx context.Context, nodeID string, ignoreSystemJobs bool) (bool, error) {
	allocs, _, err := c.client.Nodes().Allocations(nodeID, new(api.QueryOptions).WithContext(ctx))
	return slices.ContainsFunc(allocs, func(alloc *api.Allocation) bool {
		system := alloc.Job != nil && alloc.Job.Type != nil && *alloc.Job.Type == api.JobTypeSystem
		return !alloc.ClientTerminalStatus() && (!system || !ignoreSystemJobs)
	}), err
}
