package nodes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/internal/plan/replacement"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// Services gives the service jobs that run on the nodes, and those of the awaited
// that do not run as they did.
func (c *Cluster) Services(ctx context.Context, nodeIDs []string, awaited []replacement.Service) ([]replacement.Service, error) {
	var mu sync.Mutex
	hosted := map[replacement.Service]bool{}
	errs := guard.Each(nodeIDs, nomadapi.Concurrency, func(id string) error {
		allocs, _, err := c.client.Nodes().Allocations(id, new(api.QueryOptions).WithContext(ctx))
		mu.Lock()
		defer mu.Unlock()
		for _, alloc := range allocs {
			if alloc.Job != nil && valueOr(alloc.Job.Type, "") == api.JobTypeService && !alloc.ClientTerminalStatus() {
				hosted[replacement.Service{Namespace: alloc.Namespace, Job: alloc.JobID}] = true
			}
		}
		return err
	})
	var found []replacement.Service
	errs = append(errs, guard.Each(slices.AppendSeq(slices.Clone(awaited), maps.Keys(hosted)), nomadapi.Concurrency, func(s replacement.Service) error {
		running, unsettled, err := c.progressOf(ctx, s)
		if err != nil && nomadapi.StatusCode(err) != http.StatusNotFound {
			return fmt.Errorf("reading job %q: %w", s.Job, err)
		}
		mu.Lock()
		defer mu.Unlock()
		if hosted[s] {
			s.Running, unsettled = running, true
		}
		if unsettled {
			found = append(found, s)
		}
		return nil
	})...)
	slices.SortFunc(found, func(a, b replacement.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Job, b.Job))
	})
	return found, cmp.Or(errs...)
}

// progressOf also compares the job with its past. An allocation that has failed
// is neither queued nor starting while it waits to be rescheduled.
func (c *Cluster) progressOf(ctx context.Context, s replacement.Service) (running int, unsettled bool, err error) {
	options := (&api.QueryOptions{Namespace: s.Namespace}).WithContext(ctx)
	summary, _, err := c.client.Jobs().Summary(s.Job, options)
	if err != nil {
		return 0, false, err
	}
	for _, group := range summary.Summary {
		running, unsettled = running+group.Running, unsettled || group.Queued+group.Starting > 0
	}
	if unsettled || running >= s.Running {
		return running, unsettled, nil
	}
	job, _, err := c.client.Jobs().Info(s.Job, options)
	if err != nil {
		return 0, false, err
	}
	wanted := 0
	for _, group := range job.TaskGroups {
		wanted += valueOr(group.Count, 1)
	}
	return running, running < wanted && !valueOr(job.Stop, false), nil
}
